// Package examples_test runs the examples, and the Python client's own tests, against a real server.
package examples_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/callfold/callfold/client"
	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func start(t *testing.T) *servertest.Env {
	t.Helper()
	env := servertest.Start(t, func(c *server.Config) { c.Resilience.TenantLiveCalls = 20 })
	t.Setenv("CALLFOLD_ADDR", env.Server.Addr())
	t.Setenv("CALLFOLD_URL", env.Server.URL())
	t.Setenv("CALLFOLD_API_KEY", env.Key)
	t.Setenv("CALLFOLD_PLATFORM_KEY", env.PlatformKey)
	return env
}

// run runs a program in the repository's root, and returns its output.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = "..", t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestGo(t *testing.T) {
	env := start(t)
	dir := t.TempDir()
	run(t, "go", "build", "-o", dir, "./examples/agent", "./examples/wallet")
	id, result, _ := strings.Cut(run(t, filepath.Join(dir, "agent")), " ")
	if result != "COMPLETED, 2 turns, 0.0562 USD" {
		t.Fatalf("the agent printed %q", result)
	}

	wallet := func() string {
		return run(t, filepath.Join(dir, "wallet"), "-ledger", filepath.Join(dir, "ledger.json"))
	}
	for _, step := range []struct{ cost, debit string }{{"", "0.0562"}, {"0.06", "0.0038"}} {
		env.SendAndWait(&pb.Report{CallId: id, Cost: step.cost, Currency: "USD"})
		var got string
		// The feed holds a change back while an older transaction is open.
		for deadline := time.Now().Add(time.Minute); got == "" && time.Now().Before(deadline); {
			got = wallet()
		}
		if want := "debit default " + step.debit + " USD for call " + id; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		if again := wallet(); again != "" {
			t.Fatalf("a second run gave %q", again)
		}
	}
}

// pythonWithGRPC returns a Python that has grpcio-tools, installing one if needed.
func pythonWithGRPC(t *testing.T) string {
	t.Helper()
	find := func(candidates ...string) string {
		for _, python := range append(candidates, "python3", "/usr/bin/python3") {
			if exec.Command(python, "-c", "import grpc, grpc_tools.protoc").Run() == nil {
				return python
			}
		}
		return ""
	}
	if python := find(); python != "" {
		return python
	}
	// Debian's package has no program of its own, so an error here need not mean that it failed.
	protoc, err := devstack.Program(t.Context(), devstack.Spec{Name: "python-grpc-tools-protoc", Conda: "grpcio-tools", Apt: "python3-grpc-tools"}, t.Output())
	python := find(filepath.Join(filepath.Dir(protoc), "python3"))
	if python == "" {
		t.Fatalf("no Python has gRPC; run `pip install grpcio-tools` (%v)", err)
	}
	return python
}

func TestPython(t *testing.T) {
	env := start(t)
	python, stubs := pythonWithGRPC(t), t.TempDir()
	t.Setenv("PYTHONPATH", "python"+string(os.PathListSeparator)+stubs)
	t.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	t.Setenv("CALLFOLD_OPENAPI", "proto/openapi.swagger.json")

	t.Run("the client's tests", func(t *testing.T) { run(t, python, "-m", "unittest", "python/tests/test_client.py") })

	run(t, python, "-m", "grpc_tools.protoc", "-I", "proto", "--python_out="+stubs, "--grpc_python_out="+stubs,
		"proto/callfold/v1/report.proto", "proto/callfold/v1/call.proto", "proto/callfold/v1/ingest.proto")
	for _, example := range []string{"agent.py", "plain_grpc.py"} {
		if call := env.Get(run(t, python, "examples/python/"+example)); call.Status != pb.Status_COMPLETED || call.Cost != "0.0562" {
			t.Errorf("%s gave %v", example, call)
		}
	}
}

func TestTheGoClientsBrokenTextIsRepaired(t *testing.T) {
	env := start(t)
	calls, err := client.New(client.Config{})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(calls.Report(&pb.Report{CallId: "c", Transcript: "a\xffb"}), calls.Close(t.Context())); err != nil {
		t.Fatal(err)
	}
	if got := env.Get("c").Transcript; got != "a\ufffdb" {
		t.Errorf("got %q", got)
	}
}
