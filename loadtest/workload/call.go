package workload

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// When things happen, from the moment that a call is queued.
const (
	dialsAt    = time.Second
	ringsAt    = dialsAt + 2*time.Second
	givesUpAt  = ringsAt + 25*time.Second
	answeredAt = ringsAt + 8*time.Second
)

const (
	// Post-processing is log-normal. This spread puts 5% of it past 30 s.
	medianWrapUp = 8 * time.Second
	wrapUpSpread = 0.8036
	minTalk      = 200 * time.Millisecond

	revisedShare, revisedAfter = 0.01, time.Minute
	repeatShare, repeatAfter   = 0.02, time.Second
	swapShare                  = 0.02
)

// A Call is what really happened on one made-up call. Its reports and its expected row both follow from it.
type Call struct {
	Number     int
	Tenant, ID string
	Queued     time.Time
	Outcome    pb.Status

	g     *Generator
	seed  uint64
	agent *agent
	place *place
	// line and contact give the two phone numbers.
	line, contact      int
	campaign, provider string
	labels             [3]string
	disposition        string
	machine            bool

	talk, wrapUp time.Duration
	turns        int
	// skew is how far the carrier's time for each status is from the agent's.
	skew time.Duration
	// Costs are in millionths. revised, unless 0, replaces the cost of telephony.
	telephony, model, revised int64

	steps []step
}

// A step is one sending of one report.
type step struct {
	sent time.Duration
	what
}

// what names a report of a call.
type what struct {
	at      time.Duration
	turn    int32
	status  pb.Status
	event   event
	carrier bool
}

type event uint8

const (
	statusEvent event = iota
	turnEvent
	recordingEvent
	revisionEvent
)

// Call returns call n, which is queued n/CallsPerSecond after the start.
func (g *Generator) Call(n int) *Call { return g.CallAt(n, g.spec.Start.Add(g.offset(n))) }

func (g *Generator) offset(n int) time.Duration {
	return time.Duration(float64(n)/g.spec.CallsPerSecond*1e6) * time.Microsecond
}

// CallAt returns call n, queued at a time of the caller's choice.
func (g *Generator) CallAt(n int, queued time.Time) *Call {
	c := &Call{Number: n, Queued: queued.Truncate(time.Microsecond), g: g, seed: mix(mix(g.spec.Seed+1) + uint64(n))}
	// Ids are as scattered as UUIDs, which is what an index must cope with.
	c.ID = fmt.Sprintf("%016x-%d", c.seed, n)
	r := c.random(0)
	c.cast(r)
	c.play(r)
	c.schedule(r)
	return c
}

// random returns the same sequence each time for one part of the call.
func (c *Call) random(part uint64) *rand.Rand { return rand.New(rand.NewPCG(c.seed, mix(part+1))) }

// cast picks who calls whom.
func (c *Call) cast(r *rand.Rand) {
	rank := c.g.pickTenant(r)
	c.Tenant = c.g.Tenant(rank)
	// The largest tenant runs every agent, and the others fewer in proportion to their size.
	agents := c.g.agents
	c.agent = &agents[(rank*7+r.IntN(max(1, int(weight(rank)*float64(len(agents))))))%len(agents)]
	c.place = &places[r.IntN(len(places))]
	c.campaign, c.provider = pick(r, c.agent.campaigns), pick(r, providers)
	c.line, c.contact = rank*4+r.IntN(4), r.IntN(1e9)
	for i := range c.labels {
		c.labels[i] = pick(r, labels[i].values)
	}
	c.skew = time.Duration(10+r.IntN(50)) * time.Millisecond * time.Duration(2*r.IntN(2)-1)
}

// play decides how the call goes.
func (c *Call) play(r *rand.Rand) {
	spec := &c.g.spec
	answerRate := spec.AnswerRate
	if spec.Demo {
		answerRate *= c.place.reach
	}
	switch answer, why := r.Float64(), r.Float64(); {
	case answer < answerRate:
		c.Outcome = pb.Status_COMPLETED
		c.converse(r)
	case why < 0.7:
		c.Outcome = pb.Status_NO_ANSWER
	case why < 0.9:
		c.Outcome = pb.Status_BUSY
	default:
		c.Outcome = pb.Status_FAILED
	}
	if r.Float64() < revisedShare {
		c.revised = c.telephony + 100 + r.Int64N(2000)
	}
}

func (c *Call) converse(r *rand.Rand) {
	spec := &c.g.spec
	c.talk = spec.MeanTalk
	if !spec.FixedTalk {
		c.talk = min(max(scale(spec.MeanTalk, r.ExpFloat64()), minTalk), maxTalk)
	}
	c.wrapUp = max(scale(medianWrapUp, math.Exp(wrapUpSpread*r.NormFloat64())), minTalk)
	c.disposition = pick(r, dispositions)
	if spec.TurnEvery > 0 {
		c.turns = min(int(c.talk/spec.TurnEvery), maxTurns)
	}
	if spec.Demo {
		c.stage(r)
	}
	c.telephony = 7000 * int64(math.Ceil(c.talk.Minutes()))
	c.model = 500 + int64(c.talk.Seconds()*400)
}

func scale(d time.Duration, by float64) time.Duration {
	return time.Duration(float64(d) * by).Truncate(time.Millisecond)
}

// Answered reports whether the call was picked up.
func (c *Call) Answered() bool { return c.Outcome == pb.Status_COMPLETED }

func (c *Call) hangsUpAt() time.Duration { return answeredAt + c.talk }

func (c *Call) outcomeAt() time.Duration {
	if c.Answered() {
		return c.hangsUpAt() + c.wrapUp
	}
	return givesUpAt
}

func (c *Call) turnAt(index int) time.Duration {
	return answeredAt + time.Duration(index+1)*c.g.spec.TurnEvery.Truncate(time.Microsecond)
}

// statuses lists the statuses that the call goes through, as the agent reports them.
func (c *Call) statuses() []what {
	list := append(make([]what, 0, 6),
		what{status: pb.Status_QUEUED}, what{at: dialsAt, status: pb.Status_DIALING}, what{at: ringsAt, status: pb.Status_RINGING})
	if c.Answered() {
		list = append(list, what{at: answeredAt, status: pb.Status_IN_PROGRESS}, what{at: c.hangsUpAt(), status: pb.Status_TRANSCRIBING})
	}
	return append(list, what{at: c.outcomeAt(), status: c.Outcome})
}

// carrierReports says whether a status also comes by webhook. A carrier knows nothing of the queue or
// of post-processing: its "completed" is the hang-up.
func (c *Call) carrierReports(status pb.Status) bool {
	return c.g.spec.Kind == Carrier && status != pb.Status_QUEUED && status != pb.Status_COMPLETED
}

// schedule lists the call's reports in the order sent, swaps and repeats included.
func (c *Call) schedule(r *rand.Rand) {
	steps := make([]step, 0, 14+c.turns)
	add := func(w what) { steps = append(steps, step{w.at, w}) }
	for _, w := range c.statuses() {
		if add(w); c.carrierReports(w.status) {
			add(what{at: w.at + c.skew, status: w.status, carrier: true})
		}
	}
	if c.g.spec.Kind != Lifecycle {
		for i := range c.turns {
			add(what{at: c.turnAt(i), event: turnEvent, turn: int32(i)})
		}
	}
	if c.Answered() {
		add(what{at: c.hangsUpAt() + c.wrapUp/2, event: recordingEvent})
	}
	if c.revised != 0 {
		add(what{at: c.outcomeAt() + revisedAfter, event: revisionEvent})
	}
	bySent := func(a, b step) int { return cmp.Compare(a.sent, b.sent) }
	slices.SortStableFunc(steps, bySent)

	for i := 0; i+1 < len(steps); i++ {
		if r.Float64() < swapShare {
			steps[i].what, steps[i+1].what = steps[i+1].what, steps[i].what
			i++
		}
	}
	for _, s := range steps {
		if r.Float64() < repeatShare {
			steps = append(steps, step{s.sent + repeatAfter, s.what})
		}
	}
	slices.SortStableFunc(steps, bySent)
	c.steps = steps
}
