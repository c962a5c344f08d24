// Package loadtest measures callfold against writing straight to PostgreSQL: the same seeded reports go
// down each path on the same real stores, and every stored call is checked at the end.
package loadtest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/loadtest/workload"
)

// A Path is one way for reports to reach PostgreSQL.
type Path string

// The paths. Package baseline describes all but the last.
const (
	Direct     Path = "direct"
	DirectFull Path = "direct_full"
	Batched    Path = "batched"
	Callfold   Path = "callfold"
)

// allPaths is the order of runs. callfold comes last, so that ClickHouse's merges never slow a baseline.
var allPaths = []Path{DirectFull, Direct, Batched, Callfold}

// A Trial says what to send and how. Its methods are the measurements.
type Trial struct {
	// Traffic describes the calls. Each measurement sets its Start and its rate.
	Traffic workload.Spec
	// Policy is callfold's write policy.
	Policy server.WritePolicy
	Paths  []Path
	// Batch is the most reports in one message, and Senders the number of streams.
	Batch, Senders int
	// Unary sends one report an RPC, from Senders callers.
	Unary bool

	// Dir is an empty folder for the stores and the encoded reports.
	Dir string
	// Child is the command line of a process that calls ServeChild.
	Child []string
	// Target, if set, is a deployment to drive in place of servers and stores of the trial's own.
	Target grpc.ClientConnInterface
	// ProfileDir, if set, receives each server's CPU profile.
	ProfileDir string
	// Progress is told of each stage as it begins and while it advances. A total of 0 is unknown.
	Progress func(stage string, done, total int)
}

// Limits keep a slip of the finger from filling a disk or flooding a deployment.
const (
	maxCalls    = 5_000_000
	maxSenders  = 4096
	maxRate     = 1_000_000
	maxDuration = time.Hour
	// MaxSpeed is how much faster time may run. Past it, scheduling delays show in the policy's timers.
	MaxSpeed = 20
)

func (t *Trial) validate(calls int) error {
	_, policyErr := t.Policy.Policy()
	faults := []error{t.Traffic.Validate(), policyErr}
	for _, path := range t.Paths {
		if !slices.Contains(allPaths, path) {
			faults = append(faults, fmt.Errorf("there is no path %q; the paths are %v", path, allPaths))
		} else if t.Target != nil && path != Callfold {
			faults = append(faults, fmt.Errorf("a target is a callfold, so it cannot run the path %q", path))
		}
	}
	return errors.Join(append(faults,
		within("calls", calls, maxCalls), within("reports in a batch", t.Batch, call.MaxBatchReports), within("senders", t.Senders, maxSenders))...)
}

func within(what string, n, limit int) error {
	if n < 1 || n > limit {
		return fmt.Errorf("the number of %s must be from 1 to %d", what, limit)
	}
	return nil
}

// generator returns the traffic at a rate, placed so that the last of the calls is queued now.
func (t *Trial) generator(calls int, perSecond float64) (*workload.Generator, error) {
	spec := t.Traffic
	spec.CallsPerSecond = perSecond
	spec.Start = time.Now().Add(-time.Duration(float64(calls) / perSecond * float64(time.Second))).Truncate(time.Second)
	return workload.New(spec)
}

func (t *Trial) progress(stage string, done, total int) {
	if t.Progress != nil {
		t.Progress(stage, done, total)
	}
}
