package mviews

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/uuid"

	"github.com/callfold/callfold/internal/call"
)

// A Digest sums up facts. Two sets of facts that differ in any field have different digests.
type Digest struct {
	// Calls and Hash cover the calls that have a row, and Retired counts the others.
	Calls, Retired int64
	Hash           uint64
}

// Digests holds a Digest for each tenant and day.
type Digests map[TenantDay]Digest

// retired is the condition for the facts of the slice's retired calls.
func (s Slice) retired() string {
	if len(s.Retired) == 0 {
		return "false"
	}
	hashes := each(s.Retired, func(h uuid.UUID) string { return strconv.FormatUint(binary.LittleEndian.Uint64(h[:]), 10) })
	return "(" + render("call hash", s) + " IN (" + strings.Join(hashes, ",") + "))"
}

// Digest sums up the stored facts of a slice.
func (t Tables) Digest(ctx context.Context, s Slice) (Digests, error) {
	digests := Digests{}
	return digests, t.digest(ctx, digests, t.layout.Table("facts"), s)
}

// AddDigest adds to digests what some facts would, if they were stored. It stores nothing.
func (t Tables) AddDigest(ctx context.Context, digests Digests, facts []call.Fact) error {
	ctx, err := withSent(ctx, facts)
	if err != nil {
		return err
	}
	return t.digest(ctx, digests, "sent", AllTime)
}

func (t Tables) digest(ctx context.Context, into Digests, from string, s Slice) error {
	query := render("digest facts", struct {
		From, Where, Retired string
		Values               []string
	}{from, s.facts(), s.retired(), digestValues})
	var at TenantDay
	var d Digest
	return failure("sum up facts", t.forRows(clickhouse.Context(ctx, t.upkeepSettings(nil)), query,
		[]any{&at.Tenant, &at.Day, &d.Calls, &d.Retired, &d.Hash}, func() {
			key := TenantDayOf(at.Tenant, at.Day)
			sum := into[key]
			into[key] = Digest{Calls: sum.Calls + d.Calls, Retired: sum.Retired + d.Retired, Hash: sum.Hash + d.Hash}
		}))
}

// DeleteFacts removes a slice's facts, except those of its retired calls, and leaves the counters alone.
// Wrong facts cannot be retracted instead: a merge might keep the wrong one of two with the same revision.
func (t Tables) DeleteFacts(ctx context.Context, s Slice) error {
	return failure("delete facts", t.store.onShards(ctx, func(conn clickhouse.Conn) error {
		return conn.Exec(t.writing(ctx, nil), "DELETE FROM "+t.layout.Local("facts")+" WHERE "+s.facts()+" AND NOT "+s.retired())
	}))
}

// RestoreFacts inserts facts and leaves the counters alone, which may well have counted them.
func (t Tables) RestoreFacts(ctx context.Context, facts []call.Fact) error {
	return t.insert(ctx, factInsert{Label: uncounted, token: uuid.NewString()}, facts)
}

// RetractCopies leaves one fact for each of a slice's retired calls that has several, and leaves the counters alone.
func (t Tables) RetractCopies(ctx context.Context, s Slice) error {
	return failure("retract doubled facts", t.store.conn.Exec(t.writing(ctx, nil), render("retract copies", struct {
		Facts, Where string
		Label        uuid.UUID
		Columns      []string
	}{t.layout.Table("facts"), s.facts() + " AND " + s.retired(), uncounted, sentNames})))
}

// SplitByDays parts a slice of whole days into such slices of about that many facts, or of one day.
func (t Tables) SplitByDays(ctx context.Context, s Slice, facts uint64) (parts []Slice, err error) {
	var day time.Time
	var n, sum uint64
	query := "SELECT toDate(started_at) AS day, count() FROM " + t.layout.Table("facts") + " WHERE " + s.facts() + " GROUP BY day ORDER BY day"
	err = t.forRows(clickhouse.Context(ctx, t.upkeepSettings(nil)), query, []any{&day, &n}, func() {
		if sum > 0 && sum+n > facts {
			parts, s.From, sum = append(parts, Slice{From: s.From, Until: day, Tenants: s.Tenants}), day, 0
		}
		sum += n
	})
	return append(parts, s), failure("count facts", err)
}

// WrongCounters returns the days, in a slice of whole days, whose counters are not the sum of their facts.
// A shipment that lands as it begins can make a day look wrong, but not right.
func (t Tables) WrongCounters(ctx context.Context, s Slice) ([]TenantDay, error) {
	wrong, err := t.wrongCounters(ctx, s, nil, nil)
	return wrong, failure("check the counters", err)
}

// StillWrongCounters is WrongCounters for some days.
func (t Tables) StillWrongCounters(ctx context.Context, days []TenantDay) ([]TenantDay, error) {
	wrong, err := t.wrongCounters(ctx, sliceAround(days), days, nil)
	return wrong, failure("check the counters", err)
}

func (t Tables) wrongCounters(ctx context.Context, s Slice, only []TenantDay, settings clickhouse.Settings) (wrong []TenantDay, err error) {
	c, err := t.corrections(ctx, s, only)
	if err != nil {
		return nil, err
	}
	var at TenantDay
	err = t.forRows(clickhouse.Context(ctx, t.upkeepSettings(settings)), "SELECT DISTINCT tenant, day FROM ("+render("counter corrections", c)+")",
		[]any{&at.Tenant, &at.Day}, func() { wrong = append(wrong, TenantDayOf(at.Tenant, at.Day)) })
	return wrong, err
}

// Recount makes some days' counters the sum of their facts, by adding the difference. Shipping must be paused.
// Readers never see the days empty, and a repeat adds nothing.
func (t Tables) Recount(ctx context.Context, days []TenantDay) error {
	if len(days) == 0 {
		return nil
	}
	c, err := t.corrections(ctx, sliceAround(days), days)
	if err == nil {
		err = t.store.conn.Exec(t.writing(ctx, nil), "INSERT INTO "+c.Counters+" ("+strings.Join(c.Columns, ", ")+") "+render("counter corrections", c))
	}
	return failure("mend the counters", err)
}

// corrections is the data of the statement "counter corrections".
type corrections struct {
	Facts, Counters, Where string
	// Columns is Keys, Sums and Maps together.
	Columns, Keys, Sums, Maps []string
}

// corrections takes the counters' columns from the table, so that they are listed only where they are defined.
func (t Tables) corrections(ctx context.Context, s Slice, only []TenantDay) (corrections, error) {
	facts, counters := s.facts(), s.counters()
	if only != nil {
		facts += " AND (tenant, toDate(started_at)) IN " + dayList(only)
		counters += " AND (tenant, day) IN " + dayList(only)
	}
	c := corrections{Facts: t.layout.Table("facts") + " WHERE " + facts, Counters: t.layout.Table("counters"), Where: counters}
	tables, err := t.columns(ctx, t.store.conn, t.layout.LocalName("counters"))
	columns := tables[t.layout.LocalName("counters")]
	if err == nil && len(columns) == 0 {
		err = &clickhouse.Exception{Code: unknownTable, Message: "the table counters is missing; run `callfold reconcile --repair`"}
	}
	for _, column := range columns {
		switch {
		case column.Key:
			c.Keys = append(c.Keys, column.Name)
		case strings.Contains(column.Type, "sumMap"):
			c.Maps = append(c.Maps, column.Name)
		default:
			c.Sums = append(c.Sums, column.Name)
		}
	}
	c.Columns = slices.Concat(c.Keys, c.Sums, c.Maps)
	return c, err
}

// WithCounters returns those of some days that have any counters.
func (t Tables) WithCounters(ctx context.Context, days []TenantDay) (found []TenantDay, err error) {
	if len(days) == 0 {
		return nil, nil
	}
	var at TenantDay
	query := "SELECT DISTINCT tenant, day FROM " + t.layout.Table("counters") + " WHERE " + sliceAround(days).counters() + " AND (tenant, day) IN " + dayList(days)
	err = t.forRows(clickhouse.Context(ctx, t.upkeepSettings(nil)), query, []any{&at.Tenant, &at.Day}, func() { found = append(found, TenantDayOf(at.Tenant, at.Day)) })
	return found, failure("read the counters", err)
}

func dayList(days []TenantDay) string {
	return "[" + strings.Join(each(days, func(d TenantDay) string {
		return fmt.Sprintf("(%s, '%s')", textLiteral(d.Tenant), d.Day.Format(time.DateOnly))
	}), ", ") + "]"
}
