package main

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/testenv"
)

// Under the name callfold, the test binary is the program.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "callfold" {
		main()
	}
	testenv.Main(m)
}

// A user has an empty folder, and callfold on the PATH.
type user struct {
	t        *testing.T
	dir, bin string
}

func newUser(t *testing.T) *user {
	u := &user{t: t, dir: t.TempDir(), bin: t.TempDir()}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	u.link(self, "callfold")
	return u
}

func (u *user) link(program, name string) {
	if err := os.Symlink(program, filepath.Join(u.bin, name)); err != nil {
		u.t.Fatal(err)
	}
}

func (u *user) command(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = u.dir
	for _, v := range os.Environ() {
		if !strings.HasPrefix(v, "CALLFOLD_") {
			cmd.Env = append(cmd.Env, v)
		}
	}
	cmd.Env = append(cmd.Env, "PATH="+u.bin+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// run returns what a script prints on standard output, and fails the test if the script fails.
func (u *user) run(script string) string {
	u.t.Helper()
	var log bytes.Buffer
	cmd := u.command(script)
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		u.t.Fatalf("%s\n%v\n%s%s", script, err, out, &log)
	}
	return string(out)
}

func (u *user) expect(script string, wanted ...string) {
	u.t.Helper()
	out := u.run(script)
	for _, want := range wanted {
		if !strings.Contains(out, want) {
			u.t.Errorf("%s\nprinted no %q in:\n%s", script, want, out)
		}
	}
}

// refused checks that a script fails with one line that holds the words.
func (u *user) refused(script, words string) {
	u.t.Helper()
	out, err := u.command(script).CombinedOutput()
	if lines := strings.Split(strings.TrimSpace(string(out)), "\n"); err == nil || !strings.Contains(lines[len(lines)-1], words) {
		u.t.Errorf("%s\nended with %v and printed:\n%s\nwant %q", script, err, out, words)
	}
}

// start runs a command until its log matches ready. It returns the match, and a function that stops the command.
func (u *user) start(command, ready string) (match []string, stop func()) {
	u.t.Helper()
	log, err := os.CreateTemp(u.bin, "log")
	if err != nil {
		u.t.Fatal(err)
	}
	cmd := u.command("exec " + command)
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		u.t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	u.t.Cleanup(func() { _ = cmd.Process.Kill() })
	var text []byte
	testenv.Eventually(u.t, command, func() bool {
		text, _ = os.ReadFile(log.Name())
		match = regexp.MustCompile(ready).FindStringSubmatch(string(text))
		return match != nil || len(ended) > 0
	})
	if match == nil {
		u.t.Fatalf("%s ended with %v:\n%s", command, <-ended, text)
	}
	return match, func() {
		u.t.Helper()
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := <-ended; err != nil {
			text, _ = os.ReadFile(log.Name())
			u.t.Errorf("%s stopped with %v:\n%s", command, err, text)
		}
	}
}

const freePorts = " --grpc 127.0.0.1:0 --http 127.0.0.1:0"

func TestDevAsAUserRunsIt(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	grpcurl, err := devstack.Program(t.Context(), devstack.Spec{Name: "grpcurl", Conda: "grpcurl", Brew: "grpcurl"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	u.link(grpcurl, "grpcurl")
	testenv.Stack(t) // installs the stores, which can take longer than a start is waited for

	u.refused("callfold calls get c1", "CALLFOLD_ADDR is not set")
	_, stop := u.start("callfold dev --demo=false"+freePorts, "Ctrl-C")
	envFile := filepath.Join(u.dir, ".callfold", "env")
	if info, err := os.Stat(envFile); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the env file: %v, %v", info, err)
	}
	u.expect(examples(t, "README.md", "sh"), "renewed", `"BUSY"`, "renewals")
	u.expect("callfold query calls answered talk_minutes --json", `"calls":3`, `"answered":2`, `"talk_minutes":2`, `"COUNTERS"`)
	u.expect("callfold calls get c1 --json", `"talk_seconds":90`, `"answered":true`, `"attempt":1`, `"revision":1`)
	u.expect("callfold calls list --status busy --since 1d", "c2")
	u.refused("CALLFOLD_API_KEY=$(callfold keys create --tenant acme) callfold calls get c1", `there is no call "c1"`)
	u.refused("callfold dev"+freePorts, "in use")
	u.refused(`source .callfold/env; callfold serve --grpc "$CALLFOLD_ADDR"`, "is taken by another program")
	u.followsTheManual()
	key := u.run(`source .callfold/env; echo "$CALLFOLD_API_KEY"`)
	stop()
	if _, err := os.Stat(envFile); err == nil {
		t.Error("the env file outlived dev")
	}

	// The data and the key survive, and serve runs on dev's stores.
	_, stopStores := u.start("callfold dev --stores-only", "Ctrl-C")
	serving, stopServer := u.start("callfold serve"+freePorts, `grpc=(\S+) http=(\S+)`)
	res, err := http.Get(serving[2] + "/readyz")
	if err != nil || res.StatusCode != http.StatusOK {
		t.Fatalf("readyz: %v, %v", res, err)
	}
	res.Body.Close()
	u.expect("CALLFOLD_ADDR="+serving[1]+" CALLFOLD_API_KEY="+strings.TrimSpace(key)+" callfold query calls --where 'campaign == \"renewals\"' --json", `"calls":2`)
	stopServer()
	stopStores()
}
