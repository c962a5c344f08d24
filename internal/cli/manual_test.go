package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

// manual returns the text of each page, by its path.
func manual(t *testing.T) map[string]string {
	top, _ := filepath.Glob("../../*.md")
	docs, _ := filepath.Glob("../../docs/*.md")
	if len(top) == 0 || len(docs) == 0 {
		t.Fatal("there is no manual")
	}
	pages := map[string]string{}
	for _, path := range append(top, docs...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = string(text)
	}
	return pages
}

var (
	codeBlock = regexp.MustCompile("(?s)```(sh|console|)\n(.*?)```|```\\w+\n.*?```")
	codeSpan  = regexp.MustCompile("`([^`]+)`")
	// commandLine runs to the end of the line, a comment, or the shell's next command.
	commandLine = regexp.MustCompile(`(?m)(?:^|[ (/])callfold ([a-z].*?)(?: [|#>;)].*)?$`)
	flagName    = regexp.MustCompile(`(?:^|[ \[|])--([a-z][a-z0-9-]*[a-z0-9])(?:$|[ \]|=\\])`)
)

// Examples that need stores are run by the tests of cmd/callfold. This covers every mention, in the help too.
func TestTheManualNamesOnlyRealCommandsAndFlags(t *testing.T) {
	app := kong.Must(new(commands)).Model
	snippets := map[string][]string{}
	for _, command := range app.Children {
		snippets["the help"] = append(snippets["the help"], command.Detail)
	}
	for path, text := range manual(t) {
		for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
			snippets[path] = append(snippets[path], strings.ReplaceAll(block[2], "\\\n", " "))
		}
		for _, span := range codeSpan.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			if code := strings.ReplaceAll(span[1], "\n", " "); strings.HasPrefix(code, "callfold ") {
				snippets[path] = append(snippets[path], code)
			}
		}
	}
	for where, list := range snippets {
		for _, line := range commandLine.FindAllStringSubmatch(strings.Join(list, "\n"), -1) {
			if fault := unknownIn(app.Node, line[1]); fault != "" {
				t.Errorf("%s: `callfold %s` has no %s", where, line[1], fault)
			}
		}
	}
}

// unknownIn returns the first command or flag of a line that does not exist. Of `a|b` it follows the first.
func unknownIn(node *kong.Node, line string) string {
	for word := range strings.FieldsSeq(line) {
		name, _, _ := strings.Cut(strings.ReplaceAll(word, `\`, ""), "|")
		if len(node.Children) == 0 || !regexp.MustCompile(`^[a-z]`).MatchString(name) {
			break
		}
		i := slices.IndexFunc(node.Children, func(n *kong.Node) bool { return n.Name == name })
		if i < 0 {
			return "command " + name
		}
		node = node.Children[i]
	}
	flags := slices.Concat(node.AllFlags(false)...)
	for _, leaf := range node.Leaves(false) {
		flags = append(flags, leaf.Flags...)
	}
	for _, named := range flagName.FindAllStringSubmatch(strings.ReplaceAll(line, " ", "  "), -1) {
		if !slices.ContainsFunc(flags, func(f *kong.Flag) bool { return f.Name == named[1] }) {
			return "flag --" + named[1]
		}
	}
	return ""
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	link, heading, punctuation := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	pages := manual(t)
	for path, text := range pages {
		for _, to := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			target := path
			if to[1] != "" {
				target = filepath.Join(filepath.Dir(path), to[1])
			}
			_, err := os.Stat(target)
			anchored := to[2] == "" || slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == to[2]
			})
			if err != nil || !anchored {
				t.Errorf("%s: the link to %s#%s leads nowhere", path, to[1], to[2])
			}
		}
	}
}
