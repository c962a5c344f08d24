package faults_test

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/testenv"
	"github.com/callfold/callfold/loadtest/faults"
)

// TestMain makes this binary a gateway when it is run with the argument serve.
func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != "serve" {
		testenv.Main(m)
	} else if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	config, err := server.DefaultConfig()
	if err != nil {
		return err
	}
	s, err := server.New(ctx, config)
	if err != nil {
		return err
	}
	return s.Run(ctx)
}

func run(t *testing.T, opts faults.Options) faults.Result {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	opts.Dir, opts.Serve, opts.Seed, opts.Rate, opts.Hold = t.TempDir(), []string{self, "serve"}, 1, 400, 100*time.Millisecond
	result, err := faults.Run(t.Context(), opts)
	logs, _ := filepath.Glob(filepath.Join(opts.Dir, "*.log"))
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		if strings.Contains(string(text), "DATA RACE") {
			t.Error("a gateway has a data race")
		}
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("%s:\n%s", filepath.Base(path), text)
			}
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestNothingIsLostOrDoubledUnderEveryKindOfFault(t *testing.T) {
	t.Parallel()
	const kinds = 20
	result := run(t, faults.Options{Setup: faults.Setup{Gateways: 2}, Faults: kinds, Reports: 2000})
	if len(result.Problems) > 0 {
		t.Errorf("the promise was broken:\n%s", strings.Join(result.Problems, "\n"))
	}
	if len(result.Faults) != kinds || result.Reports < 2000 || result.Retries == 0 {
		t.Errorf("the run was too gentle: %+v", result)
	}
}

func TestTheSuiteFailsWithoutASafeguard(t *testing.T) {
	t.Parallel()
	for safeguard, symptom := range map[faults.Safeguard]string{faults.AppendOnly: "is stored as", faults.ShipmentLookup: "add up to"} {
		t.Run(string(safeguard), func(t *testing.T) {
			result := run(t, faults.Options{Setup: faults.Setup{Gateways: 1}, Faults: 2, Reports: 600, Break: safeguard})
			if problems := strings.Join(result.Problems, "\n"); !strings.Contains(problems, symptom) {
				t.Errorf("want a problem that says %q, got %q", symptom, problems)
			}
		})
	}
}
