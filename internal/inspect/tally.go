package inspect

import (
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// maxFollowed bounds memory. Later rows are only counted.
	maxFollowed = 200_000
	maxUnknown  = 20
	// ownBytes is what callfold's row sends beside the user's values: nine times, the tenant, a config's hash and small columns.
	ownBytes = 470
	// configBytes is what a row of agent_configs sends beside the config.
	configBytes = 110
)

// A tally counts a table's changes, and keeps the history of each row whose insert it saw.
type tally struct {
	Estimate
	table      *table
	readStatus func(string) (pb.Status, error)
	seed       maphash.Seed
	rows       map[uint64]*history
	unknown    map[string]bool
	// uncommitted holds the steps that wait for their transaction's time.
	uncommitted []*step
}

type history struct {
	steps []*step
	today Volume
	// sizes holds the bytes of each column's latest value, since a change does not repeat a large one.
	sizes []int32
	// config is a hash of the agent config.
	config   uint64
	finished bool
}

// A step is one change to a row, seen as a report.
type step struct {
	at     time.Time
	status pb.Status
	// rowBytes is the size of the row's values afterwards, without the agent config.
	rowBytes int32
}

func newTally(t *table, readStatus func(string) (pb.Status, error)) *tally {
	return &tally{table: t, readStatus: readStatus, seed: maphash.MakeSeed(), rows: map[uint64]*history{}, unknown: map[string]bool{}}
}

// take counts one line of the stream.
func (t *tally) take(line string) error {
	if strings.HasPrefix(line, commitPrefix) {
		at, err := time.Parse(commitLayout, line)
		for _, s := range t.uncommitted {
			s.at = at
		}
		t.uncommitted = t.uncommitted[:0]
		return err
	}
	c, err := t.table.parseChange(line)
	if c == nil {
		return err
	}
	t.Seen.add(c.bytes)
	if c.hole {
		t.Holes++
	}
	var key uint64
	for _, i := range t.table.key {
		key = maphash.Comparable(t.seed, [2]uint64{key, maphash.String(t.seed, c.row[i].text)})
	}
	h := t.rows[key]
	if c.verb == "INSERT" {
		if t.Inserts++; h == nil && len(t.rows) < maxFollowed {
			h = &history{sizes: make([]int32, len(c.row))}
			t.rows[key] = h
		}
	}
	if h != nil {
		if h.today.add(c.bytes); c.verb != "DELETE" {
			t.record(h, c.row)
		}
	}
	return nil
}

func (t *tally) record(h *history, row []cell) {
	s := new(step)
	for i, value := range row {
		if !value.unchanged {
			h.sizes[i] = int32(value.bytes())
		}
		if i != t.table.config {
			s.rowBytes += h.sizes[i]
		} else if !value.unchanged {
			h.config = maphash.String(t.seed, value.text)
		}
	}
	if word := row[t.table.status]; !word.null && !word.unchanged {
		var err error
		if s.status, err = t.readStatus(word.text); err != nil && len(t.unknown) < maxUnknown {
			t.unknown[strings.Clone(word.text[:min(len(word.text), call.MaxIDBytes)])] = true
		}
	}
	if s.status == pb.Status_LOST {
		s.status = pb.Status_FAILED // a report cannot say LOST, and any outcome is written alike
	}
	h.finished = h.finished || call.IsOutcome(s.status)
	h.steps, t.uncommitted = append(h.steps, s), append(t.uncommitted, s)
}

// estimate compares the two sides on the calls that were seen whole.
func (t *tally) estimate(policy *call.Policy) *Estimate {
	e := t.Estimate
	e.Table, e.UnknownStatuses = t.table.name, slices.Sorted(maps.Keys(t.unknown))
	configs := map[uint64]bool{}
	for _, h := range t.rows {
		// A step has no time if the watch ended inside its transaction.
		if !h.finished || h.steps[len(h.steps)-1].at.IsZero() {
			e.Unfinished++
			continue
		}
		e.Calls++
		e.Today.Changes += h.today.Changes
		e.Today.Bytes += h.today.Bytes
		replay(policy, h.steps, &e.Callfold)
		if i := t.table.config; i >= 0 && h.sizes[i] > 0 && !configs[h.config] {
			configs[h.config] = true
			e.Callfold.add(configBytes + int(h.sizes[i]))
		}
	}
	return &e
}

// replay puts a row's changes through the write policy as reports, each at its own time, and adds the writes to v.
func replay(policy *call.Policy, steps []*step, v *Volume) {
	var (
		stored   *call.Record
		log      []call.Report
		wake     time.Time
		rowBytes int32
		decided  pb.Status
	)
	decide := func(now time.Time) {
		d := policy.Decide(call.Key{}, stored, call.LogOf(log...), now, false)
		if wake = d.Wake; d.Write {
			stored, log = d.Record, nil
			stored.UpdatedAt = now
			v.add(ownBytes + int(rowBytes))
		}
	}
	for i, s := range steps {
		for !wake.IsZero() && wake.Before(s.at) {
			decide(wake)
		}
		// A summary of its own makes each change news.
		log = append(log, call.Report{At: s.at, Received: s.at, Msg: &pb.Report{Status: s.status, Summary: strconv.Itoa(i)}})
		rowBytes = s.rowBytes
		if i+1 < len(steps) && steps[i+1].at.Equal(s.at) {
			continue // what one transaction changed is reported together
		}
		// Nothing else can bring a write forward.
		if wake.IsZero() || s.status != decided || stored != nil && stored.Ended() {
			decided = s.status
			decide(s.at)
		}
	}
	for !wake.IsZero() {
		decide(wake)
	}
}
