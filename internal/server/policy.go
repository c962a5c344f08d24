package server

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// WritePolicy says when calls are written to PostgreSQL.
type WritePolicy struct {
	FlushInterval       time.Duration `env:"CALLFOLD_FLUSH_INTERVAL" default:"200ms" help:"Time between writes of the calls that are due."`
	Settle              time.Duration `env:"CALLFOLD_SETTLE" default:"30s" help:"How long a call that hung up waits for its outcome."`
	Debounce            time.Duration `env:"CALLFOLD_DEBOUNCE" default:"5s" help:"How long late reports to an ended call are gathered."`
	CheckpointAfter     time.Duration `env:"CALLFOLD_CHECKPOINT_AFTER" default:"2m" help:"Time from the answer to a call's first checkpoint."`
	CheckpointEvery     time.Duration `env:"CALLFOLD_CHECKPOINT_EVERY" default:"5m" help:"Time between later checkpoints of a call that has changed."`
	CheckpointOn        []string      `env:"CALLFOLD_CHECKPOINT_ON" placeholder:"STATUS" help:"Statuses that are written as soon as they are reported."`
	TimeoutQueued       time.Duration `env:"CALLFOLD_TIMEOUT_QUEUED" default:"72h" help:"Silence after which a queued call is lost."`
	TimeoutRinging      time.Duration `env:"CALLFOLD_TIMEOUT_RINGING" default:"10m" help:"Silence after which a dialing or ringing call is lost."`
	TimeoutInProgress   time.Duration `env:"CALLFOLD_TIMEOUT_IN_PROGRESS" default:"4h" help:"Silence after which an answered call is lost."`
	TimeoutTranscribing time.Duration `env:"CALLFOLD_TIMEOUT_TRANSCRIBING" default:"30m" help:"Silence after which a call that hung up stops waiting for its outcome."`
	Marker              time.Duration `env:"CALLFOLD_MARKER" default:"5m" help:"How long Redis remembers a finished call, so that a straggler does not show it as live."`
	Writers             int           `env:"CALLFOLD_WRITERS" default:"2" help:"Transactions that one process writes at once under load, from 1 to 16."`
}

// Policy checks the settings and returns them as the fold takes them.
func (w *WritePolicy) Policy() (call.Policy, error) {
	p := call.Policy{
		Settle: w.Settle, Debounce: w.Debounce, CheckpointAfter: w.CheckpointAfter, CheckpointEvery: w.CheckpointEvery,
		Timeouts: call.Timeouts{Queued: w.TimeoutQueued, Ringing: w.TimeoutRinging, InProgress: w.TimeoutInProgress, Transcribing: w.TimeoutTranscribing},
	}
	var faults []error
	for _, name := range w.CheckpointOn {
		status := pb.Status(pb.Status_value[strings.ToUpper(name)])
		if p.CheckpointOn = append(p.CheckpointOn, status); status == 0 || call.Final(status) {
			faults = append(faults, fmt.Errorf("--checkpoint-on takes QUEUED, DIALING, RINGING, IN_PROGRESS or TRANSCRIBING, not %q", name))
		}
	}
	for _, timer := range w.Timers() {
		if *timer.Value < time.Millisecond || *timer.Value > 365*24*time.Hour {
			faults = append(faults, fmt.Errorf("--%s must be from 1ms to a year", timer.Flag))
		}
	}
	if w.Writers < 1 || w.Writers > call.Shards {
		faults = append(faults, fmt.Errorf("--writers must be from 1 to %d", call.Shards))
	}
	return p, errors.Join(faults...)
}

// A Timer is one duration of the write policy.
type Timer struct {
	Flag  string
	Value *time.Duration
}

// Timers lists them all, for checking them or scaling them alike.
func (w *WritePolicy) Timers() []Timer {
	return []Timer{
		{"flush-interval", &w.FlushInterval}, {"settle", &w.Settle}, {"debounce", &w.Debounce},
		{"checkpoint-after", &w.CheckpointAfter}, {"checkpoint-every", &w.CheckpointEvery},
		{"timeout-queued", &w.TimeoutQueued}, {"timeout-ringing", &w.TimeoutRinging},
		{"timeout-in-progress", &w.TimeoutInProgress}, {"timeout-transcribing", &w.TimeoutTranscribing}, {"marker", &w.Marker},
	}
}
