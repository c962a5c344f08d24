package faults

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// traffic makes up one round's calls. In real traffic a later report often covers for a lost one, so
// here every report leaves a mark of its own in its call: an entry in `numbers`.
type traffic struct {
	prefix string
	random *rand.Rand
	// live is how many calls are under way at once.
	live int
	// ending stops new calls from starting.
	ending atomic.Bool
	want   map[string]outcome
}

// An outcome is what a call's row must hold. It is worked out here, without the fold.
type outcome struct {
	Tenant, Status string
	Reports, Turns int64
	TalkSeconds    int64
	// Cost is in ten-thousandths.
	Cost   int64
	Config string
}

func newTraffic(seed uint64, round, live int) *traffic {
	return &traffic{
		prefix: fmt.Sprintf("r%d-", round), random: rand.New(rand.NewPCG(seed, uint64(round)+1)),
		live: max(live/4, 1), want: map[string]outcome{},
	}
}

// reports interleaves the live calls' reports, until ending is set and all have been given.
func (t *traffic) reports(yield func(*pb.Report) bool) {
	var calls [][]*pb.Report
	for {
		if len(calls) < t.live && !t.ending.Load() {
			calls = append(calls, t.newCall())
		} else if len(calls) == 0 {
			return
		}
		i := t.random.IntN(len(calls))
		if !yield(calls[i][0]) {
			return
		}
		if calls[i] = calls[i][1:]; len(calls[i]) == 0 {
			calls[i], calls = calls[len(calls)-1], calls[:len(calls)-1]
		}
	}
}

func (t *traffic) newCall() (reports []*pb.Report) {
	dice, id, at := t.random.IntN, t.prefix+strconv.Itoa(len(t.want)), time.Now().Add(-time.Hour)
	// Configs keep changing, so that new ones meet every fault on their way from Redis to their table.
	want := outcome{Tenant: "tenant-" + strconv.Itoa(dice(5)), Config: t.prefix + strconv.Itoa(len(t.want)/50)}
	add := func(r *pb.Report) {
		at = at.Add(time.Second)
		r.Tenant, r.CallId, r.At = want.Tenant, id, timestamppb.New(at)
		r.Numbers = map[string]float64{"report_" + strconv.Itoa(len(reports)): 1}
		if r.Status > pb.Status_TRANSCRIBING {
			want.Status = r.Status.String()
		}
		reports, want.Reports = append(reports, r), want.Reports+1
	}
	price := func() string {
		want.Cost = int64(1 + dice(9999))
		return fmt.Sprintf("0.%04d", want.Cost)
	}
	add(&pb.Report{Status: pb.Status_QUEUED, Campaign: "campaign-" + strconv.Itoa(dice(4)), AgentConfig: &structpb.Struct{Fields: map[string]*structpb.Value{
		"name": structpb.NewStringValue(want.Config), "prompt": structpb.NewStringValue(strings.Repeat("Be brief. ", 50)),
	}}})
	add(&pb.Report{Status: pb.Status_DIALING})
	add(&pb.Report{Status: pb.Status_RINGING})
	fate := dice(100)
	if fate < 40 {
		add(&pb.Report{Status: []pb.Status{pb.Status_NO_ANSWER, pb.Status_BUSY, pb.Status_FAILED}[dice(3)]})
	} else {
		add(&pb.Report{Status: pb.Status_IN_PROGRESS})
		for want.Turns = 0; want.Turns == 0 || dice(10) > 0; want.Turns++ {
			add(&pb.Report{Turns: []*pb.Turn{{Index: new(uint32(want.Turns)), Role: "agent", Text: "Is this a good time to talk about your order?"}}})
		}
		if fate < 45 { // it goes silent
			add(&pb.Report{TimeoutSeconds: new(0.5)})
			want.Status = pb.Status_LOST.String()
		} else {
			want.TalkSeconds = int64(1 + dice(300))
			add(&pb.Report{Status: pb.Status_TRANSCRIBING})
			add(&pb.Report{Status: pb.Status_COMPLETED, TalkSeconds: new(float64(want.TalkSeconds)), Cost: price(), Currency: "USD"})
		}
		if fate >= 85 {
			add(&pb.Report{Cost: price()})
		}
	}
	if dice(5) == 0 {
		i, j := dice(len(reports)), dice(len(reports))
		reports[i], reports[j] = reports[j], reports[i]
	}
	if dice(10) == 0 {
		reports = append(reports, reports[dice(len(reports))])
	}
	t.want[id] = want
	return reports
}
