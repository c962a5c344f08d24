// Pages are complete as the server sends them. This keeps them current, and changes views without losing the focus.

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// view is aborted when what the page shows changes, so that a late answer to an earlier question is dropped.
let view = new AbortController();

// shown is the address of that view.
let shown = location.pathname + location.search;

// Browsers still give these zones the names that their cities have dropped.
const renamed = { Calcutta: "Kolkata", Katmandu: "Kathmandu", Rangoon: "Yangon", Saigon: "Ho_Chi_Minh", Kiev: "Kyiv" };
const zoneName = (name) => name.replace(/\w+$/, (city) => renamed[city] ?? city);

function newView() {
  view.abort();
  view = new AbortController();
  return view.signal;
}

async function load(url, signal, refresh) {
  const response = await fetch(url, { signal, headers: refresh ? { "X-Callfold-Refresh": "1" } : {} });
  if (response.redirected) {
    location.reload();
    throw new Error("signed out");
  }
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// patch gives an element the content of its newer self, and keeps the reader's selection, focus and scroll.
function patch(old, page) {
  const fresh = page.getElementById(old.id);
  if (!fresh) throw new Error("the answer is an error page");
  const selection = getSelection();
  if (old.innerHTML === fresh.innerHTML || (!selection.isCollapsed && old.contains(selection.anchorNode))) return;
  const focused = all("a, button", old).indexOf(document.activeElement);
  const scrolled = all(".scroll, pre", old).map((box) => [box.scrollLeft, box.scrollTop]);
  old.replaceChildren(...fresh.childNodes);
  all("a, button", old)[focused]?.focus({ preventScroll: true });
  all(".scroll, pre", old).forEach((box, i) => box.scrollTo(...(scrolled[i] ?? [0, 0])));
}

// repeat runs a task while the page is seen. A slow task waits longer, so open pages never keep the server busy.
function repeat(signal, seconds, task, now) {
  const run = async () => {
    if (signal.aborted) return;
    const began = performance.now();
    if (!document.hidden || now) {
      now = false;
      const failed = await task().then(() => false, () => true);
      if (!signal.aborted) one("#offline").hidden = !failed;
    }
    setTimeout(run, Math.max(1000 * seconds, 5 * (performance.now() - began)));
  };
  setTimeout(run, now ? 0 : 1000 * seconds);
}

async function refresh(url, signal) {
  const page = await load(url, signal, true);
  all("[data-live]").forEach((part) => patch(part, page));
}

function start(signal) {
  const every = one("main").dataset.every;
  const url = location.href;
  if (every) repeat(signal, every, () => refresh(url, signal));
  for (const part of all("[data-source]")) {
    repeat(signal, 20, async () => patch(part, await load(part.dataset.source, signal, true)), true);
  }
  const zones = one("#tz");
  if (zones?.length === 1) {
    const names = new Set([zones.value, "UTC", ...Intl.supportedValuesOf("timeZone").map(zoneName).sort()]);
    zones.replaceChildren(...[...names].map((name) => new Option(name)));
  }
}

function addressOf(form) {
  const fields = [...new FormData(form)].filter(([, value]) => value !== "");
  return `${form.getAttribute("action")}?${new URLSearchParams(fields)}`;
}

// typingPause is how long the keys must rest before the server is asked, in milliseconds.
const typingPause = 350;

// show replaces the page with the one that the form asks for. Fields that were typed in meanwhile stay as they are.
async function show(form, delay = 0) {
  const url = addressOf(form);
  const signal = newView();
  const asked = all("input[id]").map((field) => [field, field.value]);
  one("main").ariaBusy = "true";
  try {
    await new Promise((resolve) => setTimeout(resolve, delay));
    const page = await load(url, signal, false);
    const { id, selectionStart, selectionEnd } = document.activeElement;
    history.pushState(null, "", (shown = url));
    document.title = page.title;
    for (const [field, value] of asked) {
      if (field.value !== value) page.getElementById(field.id)?.replaceWith(field);
    }
    document.body.replaceChildren(...page.body.childNodes);
    const focused = document.getElementById(id);
    focused?.focus({ preventScroll: true });
    if (selectionStart != null) focused?.setSelectionRange(selectionStart, selectionEnd);
    start(signal);
  } catch {
    if (!signal.aborted) location.assign(url);
  }
}

// preview waits for a pause in typing, and leaves the fields alone.
function preview(form) {
  if (one("main").ariaBusy) return show(form, typingPause); // the view that is on its way is now out of date
  const signal = newView();
  setTimeout(async () => {
    if (signal.aborted) return;
    history.replaceState(null, "", (shown = addressOf(form)));
    const failed = await refresh(location.href, signal).then(() => false, () => true);
    if (!signal.aborted) one("#offline").hidden = !failed;
  }, typingPause);
}

// A closed menu changes at every arrow key or letter, and must not be replaced in mid-word.
let byKeyboard = false;
for (const type of ["keydown", "pointerdown"]) document.addEventListener(type, () => (byKeyboard = type === "keydown"));

document.addEventListener("change", ({ target }) => {
  if (target.matches("select") && target.form?.matches("[data-view], [data-draft]")) {
    // A new time range brings its own grain.
    if (target.name === "range") one("#grain")?.removeAttribute("name");
    show(target.form, byKeyboard ? typingPause : 0);
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.matches("#value, #where")) preview(target.form);
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) {
    event.preventDefault();
  } else if (form.matches("[data-view], [data-draft]") && !event.submitter?.formMethod) {
    event.preventDefault();
    show(form);
  }
});

// Going back to a view that show() replaced loads it again. A jump within the page does not.
addEventListener("popstate", () => {
  if (location.pathname + location.search !== shown) location.reload();
});

function tip({ target, clientX, clientY }) {
  one("#tip")?.remove();
  const source = target.closest?.("[data-tip]");
  if (!source?.dataset.tip) return;
  const box = Object.assign(document.createElement("div"), { id: "tip", role: "tooltip", textContent: source.dataset.tip });
  document.body.append(box);
  const around = source.getBoundingClientRect();
  const left = Math.min((clientX ?? around.left) + 12, document.documentElement.clientWidth - box.offsetWidth - 8);
  box.style.left = `${scrollX + left}px`;
  box.style.top = `${scrollY + (clientY ?? around.bottom - 12) + 16}px`;
}
for (const type of ["pointermove", "pointerdown", "focusin"]) document.addEventListener(type, tip);

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") one("#tip")?.remove();
  if (event.key === "/" && !event.target.matches("input, select") && one("#q")) {
    event.preventDefault();
    one("#q").focus();
    one("#q").select();
  }
});

const signIn = one("#sign-in");
if (signIn) {
  const link = new URLSearchParams(location.hash.slice(1));
  history.replaceState(null, "", location.pathname + location.search);
  signIn.tz.value = zoneName(Intl.DateTimeFormat().resolvedOptions().timeZone);
  if (link.has("key")) {
    signIn.key.value = link.get("key");
    signIn.tenant.value = link.get("tenant") ?? "";
    if ("opened" in signIn.dataset) signIn.submit();
  }
} else {
  one(".field:has(+ .fault:not(:empty)) input")?.focus();
  start(view.signal);
}
