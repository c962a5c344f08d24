package devstack

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
)

var widget = Spec{Name: "callfold-widget", MinVersion: 7, Conda: "widget>=7", Apt: "widget", Brew: "widget"}

// condaScript installs a widget of version 8 into the prefix that it is given,
// and adds a line to a file beside itself.
const condaScript = `echo "$@" >> "$0.calls"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin"
printf '#!/bin/sh\necho widget v=8.1.0\n' > "$2/bin/callfold-widget"
chmod 700 "$2/bin/callfold-widget"`

// bareMachine gives the test an empty cache, and a PATH with no installer on it.
func bareMachine(t *testing.T) (bin string) {
	t.Helper()
	bin = t.TempDir()
	for _, name := range []string{"mkdir", "chmod"} {
		path, err := exec.LookPath(name)
		must(t, err)
		must(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	t.Setenv("PATH", bin)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	return bin
}

func writeScript(t *testing.T, dir, name, body string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o755))
	return path
}

func TestProgramPrefersWhatIsInstalled(t *testing.T) {
	bin := bareMachine(t)
	writeScript(t, bin, "micromamba", condaScript)
	want := writeScript(t, bin, "callfold-gadget", "echo 'gadget (Widget) 15.18 (Debian 15.18-0)'")
	spec := widget
	spec.Aliases = []string{"callfold-gadget"}
	if got, err := Program(t.Context(), spec, nil); got != want || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestProgramInstallsOnceWhenCallersRace(t *testing.T) {
	bin := bareMachine(t)
	writeScript(t, bin, widget.Name, "echo widget v=6.2.0")
	client := writeScript(t, bin, "conda", condaScript)
	var shown strings.Builder
	progress := &sharedWriter{w: &shown}
	var group errgroup.Group
	for range 6 {
		group.Go(func() error {
			path, err := Program(t.Context(), widget, progress)
			if !strings.HasPrefix(path, os.Getenv("HOME")) {
				t.Errorf("got %q, want a program in the cache", path)
			}
			return err
		})
	}
	must(t, group.Wait())
	calls, err := os.ReadFile(client + ".calls")
	must(t, err)
	if strings.Count(string(calls), "\n") != 1 || !strings.Contains(string(calls), "--override-channels --channel conda-forge widget>=7") {
		t.Errorf("conda was run with:\n%s", calls)
	}
	if !strings.Contains(shown.String(), "Installing callfold-widget with conda") {
		t.Errorf("progress was %q", shown.String())
	}
}

func TestProgramNeverUsesAnInstallThatFailed(t *testing.T) {
	bin := bareMachine(t)
	writeScript(t, bin, "micromamba", condaScript+"\necho the disk is full; exit 1")
	for range 2 {
		_, err := Program(t.Context(), widget, nil)
		wantError(t, err, "install widget`", "the disk is full")
	}

	want := filepath.Join(bin, widget.Name)
	writeScript(t, bin, "brew", `printf '#!/bin/sh\necho widget 7.0\n' > '`+want+`'; chmod 700 '`+want+`'`)
	if got, err := Program(t.Context(), widget, nil); got != want || err != nil {
		t.Errorf("got %q, %v, want the next installer's %q", got, err, want)
	}
}

func TestProgramWithoutAnInstallerGivesTheCommand(t *testing.T) {
	bin := bareMachine(t)
	_, err := Program(t.Context(), widget, nil)
	wantError(t, err, "callfold-widget 7 or later is not installed. Run `", "install widget`")

	old := writeScript(t, bin, widget.Name, "echo widget version 6.2.0.")
	_, err = Program(t.Context(), widget, nil)
	wantError(t, err, old+" is version 6")
}

func TestStartWithoutAnInstallerGivesOneCommand(t *testing.T) {
	bareMachine(t)
	dirs, cache := systemDirs, systemCache
	t.Cleanup(func() { systemDirs, systemCache = dirs, cache })
	systemDirs, systemCache = nil, t.TempDir()
	var progress strings.Builder
	_, err := Start(t.Context(), Options{Dir: t.TempDir(), Progress: &progress})
	wantError(t, err, "redis-server 7 or later", "postgres 15 or later", "npm is not installed")
	if strings.Count(err.Error(), "Run `") != 1 || progress.Len() > 0 {
		t.Errorf("got %q after %q, want one command and nothing else", err, progress.String())
	}
}

func TestCancelledSearchLeavesAnInstallAlone(t *testing.T) {
	writeScript(t, bareMachine(t), "micromamba", condaScript)
	path, err := Program(t.Context(), widget, nil)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Program(ctx, widget, nil); !errors.Is(err, context.Canceled) || !exists(path) {
		t.Errorf("got %v, and the program exists: %t", err, exists(path))
	}
}

func TestPostgresAsksForTheVersionOfItsData(t *testing.T) {
	bin, home := bareMachine(t), t.TempDir()
	must(t, os.Mkdir(filepath.Join(home, "data"), 0o700))
	must(t, os.WriteFile(filepath.Join(home, "data", "PG_VERSION"), []byte("98\n"), 0o600))
	writeScript(t, bin, "initdb", "")
	writeScript(t, bin, "postgres", "echo 'postgres (PostgreSQL) 99.1'")
	_, err := Program(t.Context(), postgresSpec(home, nil), nil)
	wantError(t, err, "postgres 98 is not installed")

	want := writeScript(t, bin, "postgres", "echo 'postgres (PostgreSQL) 98.1'")
	if got, err := Program(t.Context(), postgresSpec(home, nil), nil); got != want || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

// Only root can run a program as another user; anyone else checks that their own cache is used.
func TestProgramIsInstalledWhereItsUserCanReachIt(t *testing.T) {
	bin := bareMachine(t)
	writeScript(t, bin, "micromamba", condaScript)
	spec, want := widget, os.Getenv("HOME")
	if os.Geteuid() == 0 {
		must(t, os.Chmod(want, 0o700))
		open, err := os.MkdirTemp("/tmp", "callfold-cache-")
		must(t, err)
		before := systemCache
		t.Cleanup(func() { systemCache = before; must(t, os.RemoveAll(open)) })
		systemCache, want = open, open
		spec.runAs = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	if got, err := Program(t.Context(), spec, nil); !strings.HasPrefix(got, want) || err != nil {
		t.Errorf("got %q, %v, want a program under %s", got, err, want)
	}
}
