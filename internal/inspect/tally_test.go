package inspect

import (
	"testing"
	"time"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestReplayFollowsTheWritePolicy(t *testing.T) {
	policy := &call.Policy{
		Settle: 30 * time.Second, Debounce: 5 * time.Second, CheckpointAfter: 2 * time.Minute, CheckpointEvery: 5 * time.Minute,
		Timeouts: call.Timeouts{Queued: time.Hour, Ringing: time.Hour, InProgress: time.Hour, Transcribing: time.Hour},
	}
	at := func(second int64, status pb.Status) *step {
		return &step{at: time.Unix(1_800_000_000+second, 0), status: status}
	}
	const talking, hungUp, done = pb.Status_IN_PROGRESS, pb.Status_TRANSCRIBING, pb.Status_COMPLETED
	for name, c := range map[string]struct {
		writes int64
		steps  []*step
	}{
		"a short call":           {1, []*step{at(0, pb.Status_QUEUED), at(5, talking), at(60, hungUp), at(70, done)}},
		"a slow outcome":         {2, []*step{at(0, talking), at(60, hungUp), at(100, done)}},
		"a long, silent call":    {2, []*step{at(0, talking), at(900, done)}},
		"a long call with turns": {3, []*step{at(0, talking), at(100, talking), at(200, talking), at(400, talking), at(500, done)}},
		"two late changes":       {2, []*step{at(0, done), at(60, done), at(62, done)}},
		"one transaction":        {1, []*step{at(0, done), at(0, done)}},
	} {
		var v Volume
		if replay(policy, c.steps, &v); v.Changes != c.writes {
			t.Errorf("%s: %d writes, want %d", name, v.Changes, c.writes)
		}
	}
}

func TestOldVersionsAreProblems(t *testing.T) {
	for version, problems := range map[string]int{"24.12.1.5": 1, "25.2.9": 1, "25.3.1": 0, "25.10.1": 0, "26.1": 0} {
		r := Report{Version: version}
		if r.requireVersion("", 25, 3); len(r.Findings) != problems {
			t.Errorf("%s: %v", version, r.Findings)
		}
	}
}
