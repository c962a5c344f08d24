package call

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// This file derives a call's status, times and totals from its state.

// Config returns the hash of the call's agent config, if it has one.
func (s *State) Config() string { return s.scalars[slotConfig].value }

func (s *State) reached(status pb.Status) bool { return s.timeline[status] != 0 }

// pickedUp reports whether the reports themselves show an answer.
func (s *State) pickedUp() bool {
	if s.reached(pb.Status_IN_PROGRESS) {
		return true
	}
	talk := number(s.scalars[slotTalk].value)
	return talk != nil && *talk > 0
}

// unansweredOutcomes puts the most telling first: carriers follow a busy with a generic completed.
var unansweredOutcomes = [...]pb.Status{
	pb.Status_BUSY, pb.Status_NO_ANSWER, pb.Status_CANCELED, pb.Status_FAILED, pb.Status_COMPLETED,
}

func (s *State) status() pb.Status {
	if override := code(s.scalars[slotOverride].value); override != 0 {
		return pb.Status(override)
	}
	for _, outcome := range unansweredOutcomes {
		switch {
		case !s.reached(outcome):
		case !s.pickedUp():
			return outcome
		case s.reached(pb.Status_FAILED):
			return pb.Status_FAILED
		default:
			return pb.Status_COMPLETED
		}
	}
	phase := pb.Status_TRANSCRIBING
	for phase > pb.Status_QUEUED && !s.reached(phase) {
		phase--
	}
	return phase
}

// hangUp is the first reported end that is not before the answer, or the first of all if clocks disagree.
func (s *State) hangUp() int64 {
	var first, afterAnswer int64
	for _, at := range s.timeline[pb.Status_TRANSCRIBING:] {
		first = earliest(first, at)
		if at >= s.timeline[pb.Status_IN_PROGRESS] {
			afterAnswer = earliest(afterAnswer, at)
		}
	}
	return cmp.Or(afterAnswer, first)
}

func (s *State) view(status pb.Status) *pb.Call {
	c := &pb.Call{
		Status:          status,
		Answered:        new(s.pickedUp() || status == pb.Status_COMPLETED),
		Direction:       pb.Direction(code(s.scalars[slotDirection].value)),
		AnsweredBy:      pb.AnsweredBy(code(s.scalars[slotAnsweredBy].value)),
		StatusOverride:  pb.Status(code(s.scalars[slotOverride].value)),
		BilledSeconds:   number(s.scalars[slotBilled].value),
		TimeoutSeconds:  number(s.scalars[slotTimeout].value),
		AgentConfigHash: s.Config(),
		Truncated:       s.truncated,
	}
	for i := range TextFields {
		*TextFields[i].Of(c) = s.scalars[TextFields[i].slot].value
	}
	c.From, c.To = cmp.Or(s.scalars[slotErasedFrom].value, c.From), cmp.Or(s.scalars[slotErasedTo].value, c.To)
	if void := s.scalars[slotVoid].value; void != "" {
		c.Void = new(void == present)
	}
	s.viewTimes(c)
	s.viewCost(c)
	c.Labels = viewMap(s.entries(slotLabels), func(value string) string { return value })
	c.Numbers = viewMap(s.entries(slotNumbers), func(value string) float64 {
		return *cmp.Or(number(value), new(0.0))
	})
	turns := s.entries(slotTurns)
	block := make([]pb.Turn, len(turns))
	c.Turns = slices.Grow(c.Turns, len(turns))
	for i := range turns {
		if turns[i].value != "" {
			readTurn(&block[i], &turns[i])
			c.Turns = append(c.Turns, &block[i])
		}
	}
	c.Events = s.viewEvents()
	return c
}

// viewEvents puts those whose time is unknown at the start of the call.
func (s *State) viewEvents() (events []*pb.Event) {
	var keys []string
	for _, e := range s.entries(slotEvents) {
		if e.value != "" {
			keys = append(keys, datedEventKey(e.key, s.first))
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		events = append(events, readEvent(key))
	}
	return events
}

func viewMap[V any](list []entry, read func(string) V) (m map[string]V) {
	for _, e := range list {
		if e.value != "" {
			if m == nil {
				m = make(map[string]V, len(list))
			}
			m[e.key] = read(e.value)
		}
	}
	return m
}

func (s *State) viewTimes(c *pb.Call) {
	answered, ended := s.timeline[pb.Status_IN_PROGRESS], s.hangUp()
	if *c.Answered {
		c.TalkSeconds = number(s.scalars[slotTalk].value)
		if c.TalkSeconds == nil && answered != 0 && ended >= answered {
			c.TalkSeconds = new(float64(ended-answered) / 1e6)
		}
	}
	// Nobody saw these calls end, so their end gives no talk time.
	if ended == 0 && Final(c.Status) {
		ended = s.last
		if c.StatusOverride != 0 {
			ended = s.scalars[slotOverride].at
		}
	}

	started := earliest(earliest(s.timeline[pb.Status_DIALING], s.timeline[pb.Status_RINGING]), answered)
	if started == 0 && ended != 0 {
		started = ended - int64(math.Round(c.GetTalkSeconds()*1e6))
	}
	c.CreatedAt, c.StartedAt = timestamp(s.first), timestamp(cmp.Or(started, s.first))
	c.AnsweredAt, c.EndedAt = timestamp(answered), timestamp(ended)

	c.Timeline = make([]*pb.Transition, 0, 6)
	for status, at := range s.timeline {
		if at != 0 {
			c.Timeline = append(c.Timeline, &pb.Transition{Status: pb.Status(status), At: timestamp(at)})
		}
	}
	slices.SortStableFunc(c.Timeline, func(a, b *pb.Transition) int { return cmp.Compare(micros(a.At), micros(b.At)) })
}

// unknownCurrency marks a part of the cost that can be added to nothing.
const unknownCurrency = "?"

func (s *State) viewCost(c *pb.Call) {
	c.Cost = s.scalars[slotCost].value
	var sum decimal.Decimal
	currency, mixed := "", false
	c.Costs = viewMap(s.entries(slotCosts), func(value string) string {
		digits, own, _ := strings.Cut(value, " ")
		// A part sent with no currency is in the call's.
		own = cmp.Or(own, c.Currency)
		mixed = mixed || own == unknownCurrency || (currency != "" && own != "" && own != currency)
		currency, sum = cmp.Or(currency, own), sum.Add(amount(digits))
		return digits
	})
	if c.Cost == "" && len(c.Costs) > 0 && !mixed {
		c.Cost = sum.String()
	}
}
