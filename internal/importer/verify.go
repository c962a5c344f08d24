package importer

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A Day compares the calls that started on one date.
type Day struct {
	Date     string         `json:"date"`
	Source   records.Totals `json:"source"`
	Callfold records.Totals `json:"callfold"`
	// Missing counts the source's calls that callfold has not finished, and Different those that it has with other values.
	Missing   int64 `json:"missing"`
	Different int64 `json:"different"`
}

// Agrees reports whether both sides have the same calls.
func (d *Day) Agrees() bool {
	return d.Missing == 0 && d.Different == 0 && d.Source.Calls == d.Callfold.Calls
}

// A Comparison is a source held against callfold.
type Comparison struct {
	Days []*Day `json:"days"`
	// Examples describes the first calls that are missing or different.
	Examples []string `json:"examples"`
	// Unfinished counts the calls that the source has not finished. Neither side's totals have them.
	Unfinished int `json:"unfinished"`
}

const maxExamples = 20

// Verify compares each finished call of the source with the stored one, and each day's totals. It changes nothing.
func Verify(ctx context.Context, store *records.Store, s *Source, onBad func(*BadRow)) (*Comparison, error) {
	v := verifier{store: store, zone: s.opts.Zone, now: time.Now(), days: map[string]*Day{}, tenants: map[string]bool{}}
	if v.zone == nil {
		v.zone = time.UTC
	}
	if err := s.batches(ctx, v.now, 0, onBad, func(b *batch) error { return v.compare(ctx, b) }); err != nil {
		return nil, err
	}
	if dates := slices.Sorted(maps.Keys(v.days)); len(dates) > 0 {
		since, _ := time.ParseInLocation(time.DateOnly, dates[0], v.zone)
		until, _ := time.ParseInLocation(time.DateOnly, dates[len(dates)-1], v.zone)
		// A call that began after the source was read cannot be in it.
		if until = until.AddDate(0, 0, 1); until.After(v.now) && v.latest.Before(v.now) {
			until = v.now
		}
		totals, err := store.DailyTotals(ctx, slices.Collect(maps.Keys(v.tenants)), since, until, v.zone, v.unfinished)
		if err != nil {
			return nil, err
		}
		for date, t := range totals {
			v.day(date).Callfold = t
		}
	}
	c := &Comparison{Examples: v.examples, Unfinished: len(v.unfinished)}
	for _, date := range slices.Sorted(maps.Keys(v.days)) {
		c.Days = append(c.Days, v.days[date])
	}
	return c, nil
}

type verifier struct {
	store       *records.Store
	zone        *time.Location
	now, latest time.Time
	days        map[string]*Day
	tenants     map[string]bool
	unfinished  []call.Key
	examples    []string
}

func (v *verifier) day(date string) *Day {
	if v.days[date] == nil {
		v.days[date] = &Day{Date: date}
	}
	return v.days[date]
}

func (v *verifier) compare(ctx context.Context, b *batch) error {
	var keys []call.Key
	var theirs []*pb.Call
	for _, it := range b.items {
		if r := it.record(v.now); r != nil {
			keys, theirs = append(keys, it.key), append(theirs, r.Call())
		} else {
			v.unfinished = append(v.unfinished, it.key)
		}
	}
	stored, err := v.store.Get(ctx, keys, records.Brief)
	if err != nil {
		return err
	}
	for i, c := range theirs {
		v.tenants[c.Tenant] = true
		var ours *pb.Call
		started := c.StartedAt.AsTime()
		if stored[i] != nil && call.Final(stored[i].Status()) {
			// The two sides' clocks may put a call near midnight on different days.
			ours = stored[i].Call()
			started = ours.StartedAt.AsTime()
		}
		if started.After(v.latest) {
			v.latest = started
		}
		day := v.day(started.In(v.zone).Format(time.DateOnly))
		day.Source.Add(c)
		fault := "is not in callfold, or not finished there"
		if ours == nil {
			day.Missing++
		} else if fault = difference(c, ours); fault != "" {
			day.Different++
		}
		if fault != "" && len(v.examples) < maxExamples {
			v.examples = append(v.examples, fmt.Sprintf("%s: call %q %s", day.Date, c.CallId, fault))
		}
	}
	return nil
}

// difference describes the first value that the source states and callfold does not share.
func difference(theirs, ours *pb.Call) string {
	const format = "has %s %v in the source and %v in callfold"
	switch {
	case theirs.Status != ours.Status:
		return fmt.Sprintf(format, "status", theirs.Status, ours.Status)
	case theirs.TalkSeconds != nil && !sameSeconds(theirs.GetTalkSeconds(), ours.GetTalkSeconds()):
		return fmt.Sprintf(format, "talk_seconds", theirs.GetTalkSeconds(), ours.GetTalkSeconds())
	case theirs.Cost != "" && !amount(theirs.Cost).Equal(amount(ours.Cost)):
		return fmt.Sprintf(format, "cost", theirs.Cost, amount(ours.Cost))
	}
	return ""
}

// amount reads a call's cost; none gives 0.
func amount(cost string) decimal.Decimal {
	d, _ := decimal.NewFromString(cost)
	return d
}

// sameSeconds allows for tables that keep whole seconds.
func sameSeconds(a, b float64) bool { return math.Abs(a-b) < 1 }
