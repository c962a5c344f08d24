package loadtest

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/loadtest/workload"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var (
	//go:embed sql/stored_calls.sql
	storedCallsSQL string
	//go:embed sql/counter_totals.sql
	counterTotalsSQL string
)

// A roster lists the calls that a run sends.
type roster struct {
	g    *workload.Generator
	refs []*pb.CallRef
}

func (r *roster) add(c *workload.Call) {
	r.refs = append(r.refs, &pb.CallRef{Tenant: c.Tenant, CallId: c.ID})
}

func firstCalls(g *workload.Generator, calls int) *roster {
	r := &roster{g: g}
	for n := range calls {
		r.add(g.Call(n))
	}
	return r
}

// An audit holds stored calls against what the generator meant.
type audit struct {
	g   *workload.Generator
	run *PathRun
	// unseen holds the ids of the calls that have not come yet.
	unseen map[string]bool
	// totals is what the wanted calls add up to.
	totals map[totalKey]total
	// sameConfig holds pairs of a wanted config and a stored one that were found equal.
	sameConfig map[[2]*structpb.Struct]bool
}

type totalKey struct {
	rollup         uint8
	tenant, status string
}

// A total holds talk time in microseconds and cost in millionths.
type total struct{ calls, turns, talk, cost int64 }

const rollups = 4

// check notes in run every call that is missing, extra or not as it should be, and likewise callfold's counters.
func (s *site) check(ctx context.Context, sent *roster, run *PathRun) error {
	s.progress("checking "+string(s.path), 0, 0)
	a := &audit{g: sent.g, run: run, unseen: map[string]bool{}, totals: map[totalKey]total{}, sameConfig: map[[2]*structpb.Struct]bool{}}
	for _, ref := range sent.refs {
		a.unseen[ref.CallId] = true
	}
	var err error
	if s.Target != nil {
		err = a.readAPI(ctx, pb.NewCallServiceClient(s.Target), sent.refs)
	} else {
		err = a.readRows(ctx, s.postgres)
	}
	if err != nil {
		return fmt.Errorf("reading the calls back: %w", err)
	}
	for id := range a.unseen {
		a.want(id)
		a.fault(&run.WrongCalls, "the call %s is missing", id)
	}
	if s.counters == nil {
		return nil
	}
	return a.readCounters(ctx, s)
}

func (a *audit) fault(count *int, format string, args ...any) {
	if *count++; a.run.FirstFault == "" {
		a.run.FirstFault = fmt.Sprintf(format, args...)
	}
}

func (a *audit) see(got *pb.Call) {
	if !a.unseen[got.CallId] {
		a.fault(&a.run.WrongCalls, "the call %s was never sent, or is stored twice", got.CallId)
		return
	}
	delete(a.unseen, got.CallId)
	want := a.want(got.CallId)

	if configs := [2]*structpb.Struct{want.AgentConfig, got.AgentConfig}; a.sameConfig[configs] || proto.Equal(configs[0], configs[1]) {
		want.AgentConfig, got.AgentConfig, a.sameConfig[configs] = nil, nil, true
	}
	got.Revision, got.UpdatedAt, got.AgentConfigHash = nil, nil, ""
	if proto.Equal(got, want) {
		return
	}
	var fields []string
	gotFields, wantFields := got.ProtoReflect(), want.ProtoReflect()
	for i, all := 0, gotFields.Descriptor().Fields(); i < all.Len(); i++ {
		if f := all.Get(i); gotFields.Has(f) != wantFields.Has(f) || !gotFields.Get(f).Equal(wantFields.Get(f)) {
			fields = append(fields, f.TextName())
		}
	}
	a.fault(&a.run.WrongCalls, "the call %s has the wrong %v", got.CallId, fields)
}

// want returns a call as it should be, and adds it to the totals.
func (a *audit) want(id string) *pb.Call {
	n, _ := workload.Number(id)
	c := a.g.Call(n).Want()
	cost, _ := decimal.NewFromString(c.Cost) // none is 0
	for rollup := range uint8(rollups) {
		key := totalKey{rollup, c.Tenant, c.Status.String()}
		t := a.totals[key]
		a.totals[key] = total{t.calls + 1, t.turns + int64(len(c.Turns)), t.talk + int64(math.Round(c.GetTalkSeconds()*1e6)), t.cost + cost.Shift(6).IntPart()}
	}
	return c
}

// callsAGet keeps the answer to one BatchGetCalls, with its configs and turns, to a few megabytes.
const callsAGet = 250

func (a *audit) readAPI(ctx context.Context, service pb.CallServiceClient, refs []*pb.CallRef) error {
	for refs := range slices.Chunk(refs, callsAGet) {
		res, err := service.BatchGetCalls(ctx, &pb.BatchGetCallsRequest{Calls: refs})
		if err != nil {
			return err
		}
		for _, c := range res.Calls {
			if c.GetRevision() > 0 { // else it is live, and has no row
				a.see(c)
			}
		}
		clear(a.sameConfig)
	}
	return nil
}

// readRows reads the documented columns, as an application would, and so the same way for every path.
func (a *audit) readRows(ctx context.Context, conn *pgx.Conn) error {
	configs := map[[2]string]*structpb.Struct{}
	var tenant, hash string
	var body []byte
	rows, _ := conn.Query(ctx, "SELECT tenant, hash, config FROM callfold.agent_configs")
	if _, err := pgx.ForEachRow(rows, []any{&tenant, &hash, &body}, func() error {
		config := new(structpb.Struct)
		configs[[2]string{tenant, hash}] = config
		return config.UnmarshalJSON(body)
	}); err != nil {
		return err
	}
	rows, _ = conn.Query(ctx, storedCallsSQL)
	defer rows.Close()
	for rows.Next() {
		c, err := scanStoredCall(rows)
		if err != nil {
			return err
		}
		c.AgentConfig = configs[[2]string{c.Tenant, c.AgentConfigHash}]
		a.see(c)
	}
	return rows.Err()
}

func scanStoredCall(row pgx.Row) (*pb.Call, error) {
	c := new(pb.Call)
	var status, direction string
	var turns []byte
	var created, started, queued, dialing, ringing, answered, ended, outcome *time.Time
	if err := row.Scan(&c.CallId, &c.Tenant, &c.Attempt, &status, &c.Answered, &direction, &c.From,
		&c.To, &c.Provider, &c.ProviderCallId, &c.Agent, &c.AgentVersion, &c.Campaign, &c.Region, &c.Language,
		&c.Disposition, &c.RecordingUrl, &c.Currency, &c.Cost, &c.AgentConfigHash, &c.TalkSeconds, &c.Costs, &c.Labels, &turns,
		&created, &started, &queued, &dialing, &ringing, &answered, &ended, &outcome); err != nil {
		return nil, err
	}
	stamp := func(t *time.Time) *timestamppb.Timestamp {
		if t == nil {
			return nil
		}
		return timestamppb.New(*t)
	}
	c.Status, c.Direction = pb.Status(pb.Status_value[status]), pb.Direction(pb.Direction_value[direction])
	c.CreatedAt, c.StartedAt, c.AnsweredAt, c.EndedAt = stamp(created), stamp(started), stamp(answered), stamp(ended)
	reached := func(status pb.Status, at *time.Time) {
		c.Timeline = append(c.Timeline, &pb.Transition{Status: status, At: stamp(at)})
	}
	reached(pb.Status_QUEUED, queued)
	reached(pb.Status_DIALING, dialing)
	reached(pb.Status_RINGING, ringing)
	if answered != nil {
		reached(pb.Status_IN_PROGRESS, answered)
		reached(pb.Status_TRANSCRIBING, ended)
	}
	reached(c.Status, outcome)
	if turns == nil {
		return c, nil
	}
	return c, json.Unmarshal(turns, &c.Turns)
}

func (a *audit) readCounters(ctx context.Context, s *site) error {
	rows, err := s.counters.Query(ctx, counterTotalsSQL)
	if err != nil {
		return fmt.Errorf("reading the counters: %w", err)
	}
	defer rows.Close()
	counted := map[totalKey]total{}
	for rows.Next() {
		var key totalKey
		var t total
		if err := rows.Scan(&key.rollup, &key.tenant, &key.status, &t.calls, &t.turns, &t.talk, &t.cost); err != nil {
			return err
		}
		counted[key] = t
	}
	keys := maps.Clone(counted)
	maps.Copy(keys, a.totals)
	for key := range keys {
		if counted[key] != a.totals[key] {
			a.fault(&a.run.WrongCounters, "the counters of %s's %s calls are %+v, not %+v", key.tenant, key.status, counted[key], a.totals[key])
		}
	}
	return rows.Err()
}
