package mviews

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/metrics"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const refreshFailed = 730

// A view's table is named by two hashes: of whose view it is, and of its whole definition. A query
// therefore finds only a view that was built from the definition that it was planned with.
func viewFamily(v *metrics.View) (prefix string, hash uint64) {
	sum := sha256.Sum256([]byte(v.Name + ":" + v.Tenant))
	return fmt.Sprintf("view_%x_", sum[:8]), binary.BigEndian.Uint64(sum[:])
}

func (s *Store) viewTable(v *metrics.View) string {
	family, _ := viewFamily(v)
	sum := sha256.Sum256([]byte(s.viewDDL(v)))
	return fmt.Sprintf("%s%x", family, sum[:8])
}

func (s *Store) viewDDL(v *metrics.View) string {
	type viewDDL struct {
		layout
		View                                  *metrics.View
		Where                                 string
		Every, Offset, Seconds, Memory, Spill int64
	}
	_, hash := viewFamily(v)
	every := int64(v.Every / time.Second)
	// The spare hour covers a refresh that falls between a query's planning and its reading, and clocks that disagree.
	window := fmt.Sprintf("%s AND started_at >= toStartOfDay(now('UTC') - %d)", ofTenant(v.Tenant), int64((v.Window+time.Hour)/time.Second))
	return render("view", viewDDL{
		layout: s.layout, View: v, Where: window,
		// Each view has a moment of its own in the period, so that they do not all refresh together.
		Every: every, Offset: int64(hash % uint64(every)),
		Seconds: int64(s.Limits.RefreshTime.Seconds()), Memory: s.Limits.RefreshMemory, Spill: s.Limits.RefreshMemory / spillShare,
	})
}

// NoteShipped records that every write due before asOf has been shipped. Views that refresh later are as of that time.
func (s *Store) NoteShipped(ctx context.Context, asOf time.Time) error {
	return failure("note a watermark", s.conn.Exec(ctx, "INSERT INTO "+s.layout.Table("watermarks")+" (as_of) SELECT "+metrics.Time(asOf.Truncate(time.Microsecond))))
}

// A builtView is a view as ClickHouse has it.
type builtView struct {
	table, comment, ddl, status, exception string
	succeeded, next                        *time.Time
	took                                   *uint64
}

// owner reads the comment. A name cannot hold a colon.
func (b builtView) owner() (name, tenant string) {
	name, tenant, _ = strings.Cut(b.comment, ":")
	return name, tenant
}

// Views is the refreshable views that ClickHouse had at one moment.
type Views struct {
	store *Store
	built map[string]builtView
}

// Views reads the state of all views.
func (s *Store) Views(ctx context.Context) (*Views, error) {
	rows, err := s.conn.Query(ctx, render("list views", s.layout))
	if err != nil {
		return nil, failure("list views", err)
	}
	defer rows.Close()
	vs := &Views{s, map[string]builtView{}}
	for rows.Next() {
		var b builtView
		if err := rows.Scan(&b.table, &b.comment, &b.ddl, &b.status, &b.succeeded, &b.took, &b.next, &b.exception); err != nil {
			return nil, fmt.Errorf("list views: %w", err)
		}
		vs.built[b.table] = b
	}
	return vs, failure("list views", rows.Err())
}

// superseded returns the tables of a view's earlier definitions.
func (vs *Views) superseded(v *metrics.View) (tables []string) {
	family, _ := viewFamily(v)
	current := vs.store.viewTable(v)
	for table := range vs.built {
		if strings.HasPrefix(table, family) && table != current {
			tables = append(tables, table)
		}
	}
	return tables
}

// drift says how ClickHouse differs from a definition, and what would mend that.
func (vs *Views) drift(v *metrics.View) (action, reason string) {
	table := vs.store.viewTable(v)
	b, exists := vs.built[table]
	switch {
	case len(vs.superseded(v)) > 0:
		return "replace", "its definition changed"
	case !exists:
		return "create", "it does not exist"
	case b.status == "Disabled":
		return "replace", "its refreshes were stopped"
	case v.Report && !strings.Contains(vs.built["report_"+v.Name].ddl, table):
		return "create", "report_" + v.Name + " does not show it yet"
	}
	return "", ""
}

// Status describes one view.
func (vs *Views) Status(v *metrics.View) *pb.View {
	table := vs.store.viewTable(v)
	b, exists := vs.built[table]
	status := &pb.View{
		Name: v.Name, Tenant: v.Tenant, Table: table, State: "ready", Error: b.exception,
		Materialize: &pb.Materialize{Every: metrics.Span(v.Every), Window: metrics.Span(v.Window), By: v.By},
	}
	_, status.Drift = vs.drift(v)
	switch {
	case !exists:
		status.State = "missing"
	case b.exception != "": // ClickHouse's own status still says Scheduled
		status.State = "failing"
	case b.succeeded == nil:
		status.State = "building"
	}
	if b.succeeded != nil {
		status.LastSuccess = timestamppb.New(*b.succeeded)
	}
	if b.took != nil {
		status.LastDurationSeconds = new(float64(*b.took) / 1000)
	}
	if b.next != nil {
		status.NextRefresh = timestamppb.New(*b.next)
	}
	return status
}

// A Change is one step from the views that exist towards those that are wanted.
type Change struct {
	*pb.ViewChange
	// Held marks a change that waits for a person: someone stopped the view, or its refreshes fail.
	Held bool
	view *metrics.View
	// missing says that the view is yet to be created, which starts its first refresh.
	missing bool
	drop    []string
}

// Plan compares the views with all that are wanted.
func (vs *Views) Plan(wanted []*metrics.View) (changes []Change) {
	kept := map[string]bool{}
	for _, v := range wanted {
		kept[v.Name+":"+v.Tenant] = true
		if action, reason := vs.drift(v); action != "" {
			b, exists := vs.built[vs.store.viewTable(v)]
			held := b.status == "Disabled" || b.exception != ""
			changes = append(changes, Change{&pb.ViewChange{Name: v.Name, Tenant: v.Tenant, Action: action, Reason: reason}, held, v, !exists, vs.superseded(v)})
		}
	}
	for table, b := range vs.built {
		if name, tenant := b.owner(); strings.HasPrefix(table, "view_") && !kept[b.comment] {
			changes = append(changes, Change{&pb.ViewChange{Name: name, Tenant: tenant, Action: "drop", Reason: "no metric needs it"}, false, nil, false, []string{table}})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name)) })
	return changes
}

// ErrRefresh marks a refresh that ClickHouse tried and failed. The view's status has the cause.
var ErrRefresh = errors.New("the refresh failed")

// Apply makes a change. A new view is built beside the old one, which stays until the new one has been
// filled, and Apply waits for that. A repeat, or another process doing the same, is harmless.
func (s *Store) Apply(ctx context.Context, c Change) error {
	if v := c.view; v != nil {
		table := s.layout.Table(s.viewTable(v))
		create := "CREATE MATERIALIZED VIEW IF NOT EXISTS " + table + " " + s.viewDDL(v) + " COMMENT " + metrics.Quote(v.Name+":"+v.Tenant)
		long := clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{"max_query_size": 16 << 20}))
		for _, sql := range []string{create, "SYSTEM START VIEW " + table} {
			if err := s.conn.Exec(long, sql); err != nil {
				return failure("create the view of "+v.Name, err)
			}
		}
		if err := s.awaitRefresh(ctx, v, !c.missing); err != nil {
			return err
		}
		if v.Report {
			type reportDDL struct {
				Name, Target string
				View         *metrics.View
			}
			if err := s.conn.Exec(ctx, render("report", reportDDL{s.layout.Table("report_" + v.Name), table, v})); err != nil {
				return failure("publish the report "+v.Name, err)
			}
		}
	}
	for _, table := range c.drop {
		if err := s.conn.Exec(ctx, "DROP TABLE IF EXISTS "+s.layout.Table(table)+" SYNC"); err != nil {
			return failure("drop a view", err)
		}
	}
	return nil
}

// Refresh refreshes a view and waits for it.
func (s *Store) Refresh(ctx context.Context, v *metrics.View) error {
	return s.awaitRefresh(ctx, v, true)
}

// awaitRefresh waits for the refresh that is under way, or for one that it starts.
func (s *Store) awaitRefresh(ctx context.Context, v *metrics.View, start bool) error {
	// A deadline also lifts the driver's limit on how long it waits for an answer.
	ctx, cancel := context.WithTimeout(ctx, 2*s.Limits.RefreshTime)
	defer cancel()
	table := s.layout.Table(s.viewTable(v))
	verbs := []string{"WAIT"}
	if start {
		verbs = []string{"REFRESH", "WAIT"}
	}
	for _, verb := range verbs {
		if err := s.conn.Exec(ctx, "SYSTEM "+verb+" VIEW "+table); code(err) == refreshFailed {
			return fmt.Errorf("view of %s: %w: %w", v.Name, ErrRefresh, err)
		} else if err != nil {
			return failure("refresh the view of "+v.Name, err)
		}
	}
	return nil
}
