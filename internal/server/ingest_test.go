package server_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/call/calltest"
	"github.com/callfold/callfold/internal/server/servertest"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// laxCodec sends text unchecked, as clients in other languages do.
type laxCodec struct{}

func (laxCodec) Name() string { return "proto" }

func (laxCodec) Marshal(v any) (mem.BufferSlice, error) {
	b, err := v.(*pb.ReportRequest).MarshalVT()
	return mem.BufferSlice{mem.SliceBuffer(b)}, err
}

func (laxCodec) Unmarshal(data mem.BufferSlice, v any) error {
	return v.(*pb.ReportResponse).UnmarshalVT(data.Materialize())
}

func TestOneBadReportCostsOnlyItself(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)

	broken, huge := report("grpc", 1, `"status":"COMPLETED"`), report("huge", 1, "")
	broken.Transcript, huge.Transcript = "a\xff\x00", strings.Repeat("x", call.MaxReportBytes)
	res, err := e.Ingest.Report(e.As(e.Key), &pb.ReportRequest{Reports: []*pb.Report{
		report("bad", 1, `"cost":"free"`), broken, huge, report("other", 1, `"tenant":"other"`),
	}}, grpc.ForceCodecV2(laxCodec{}))
	if err != nil {
		t.Fatal(err)
	}
	var rejected []string
	for _, r := range res.Rejected {
		rejected = append(rejected, fmt.Sprint(*r.Index, " ", r.Field))
	}
	if got := fmt.Sprint(*res.Accepted, rejected); got != "1 [0 cost 2 report 3 tenant]" {
		t.Errorf("over gRPC: %s", got)
	}

	var answer struct {
		Accepted int
		Rejected []struct {
			Index *int
			Field string
		}
	}
	code := rest(t, e, e.Key, "POST", "/v1/reports", `{"reports":[{"call_id":"bad","talk_seconds":-1},
		{"call_id":"re/st:1","status":"COMPLETED","transcript":"a\ud800\u0000"},{"call_id":"bad","status":"DONE"}]}`, &answer)
	if code != http.StatusOK || answer.Accepted != 1 || len(answer.Rejected) != 2 ||
		*answer.Rejected[0].Index != 0 || answer.Rejected[0].Field != "talk_seconds" || *answer.Rejected[1].Index != 2 || answer.Rejected[1].Field != "status" {
		t.Errorf("over REST: %d %+v", code, answer)
	}

	if code := rest(t, e, e.Key, "POST", "/v1/reports:flush", `{}`, nil); code != http.StatusOK {
		t.Fatalf("flush answered %d", code)
	}
	stored := queryOne[string](t, postgres(t, e), "SELECT string_agg(call_id || ' ' || transcript, ', ' ORDER BY call_id) FROM callfold.calls")
	if want := "grpc a\uFFFD\uFFFD, re/st:1 a\uFFFD\uFFFD"; stored != want {
		t.Errorf("stored %q, want %q", stored, want)
	}
	var got map[string]any
	if rest(t, e, e.Key, "GET", "/v1/calls/re%2Fst:1", "", &got); got["call_id"] != "re/st:1" || got["attempt"] != 1.0 || got["answered"] != true {
		t.Errorf("REST gave %v", got)
	}
}

func TestABatchPastItsLimitIsRefusedWhole(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	req := new(pb.ReportRequest)
	for range call.MaxBatchReports + 1 {
		req.Reports = append(req.Reports, &pb.Report{CallId: "c"})
	}
	_, err := e.Ingest.Report(e.As(e.Key), req)
	wantCode(t, "too many reports", err, codes.InvalidArgument)
	if got := liveCalls(t, e); got != "map[]" {
		t.Errorf("live: %s", got)
	}
}

func TestAStreamAnswersEachBatchInOrder(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	stream, err := e.Ingest.StreamReports(e.As(e.Key))
	if err != nil {
		t.Fatal(err)
	}
	const batches = 40
	for size := range batches {
		req := new(pb.ReportRequest)
		for i := range size {
			req.Reports = append(req.Reports, report(fmt.Sprint(size, "-", i), 0, `"status":"RINGING"`))
		}
		if err := stream.Send(req); err != nil {
			t.Fatal(err)
		}
	}
	if err := stream.CloseSend(); err != nil {
		t.Fatal(err)
	}
	for size := range uint32(batches) {
		if res, err := stream.Recv(); err != nil || res.GetAccepted() != size {
			t.Fatalf("batch %d: %v, %v", size, res, err)
		}
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
	if got := liveCalls(t, e); got != "map[RINGING:780]" {
		t.Errorf("live: %s", got)
	}
}

func TestEveryFieldReadsTheSameLiveAndStored(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	r := report("c", 0, calltest.EveryField)
	r.Status, r.StatusOverride = pb.Status_TRANSCRIBING, 0
	e.Send(r)
	live := e.Get("c")
	e.SendAndWait(r)
	stored := e.Get("c")
	if live.GetRevision() != 0 || stored.GetRevision() != 1 || stored.UpdatedAt == nil {
		t.Errorf("revisions %d and %d", live.GetRevision(), stored.GetRevision())
	}
	stored.Revision, stored.UpdatedAt = live.Revision, nil
	if diff := cmp.Diff(live, stored, protocmp.Transform()) + cmp.Diff(r.AgentConfig, stored.AgentConfig, protocmp.Transform()); diff != "" {
		t.Error(diff)
	}

	// Every column is filled by some call, and all but the internal ones are published.
	e.SendAndWait(report("c", -9, `"status":"QUEUED"`), report("c", -8, `"status":"DIALING"`), report("c", -7, `"status":"RINGING"`),
		report("c", -6, `"status":"IN_PROGRESS"`), report("c", 1, `"status":"COMPLETED"`))
	pg := postgres(t, e)
	if empty := queryOne[string](t, pg, `SELECT string_agg(key, ' ') FROM callfold.calls c, jsonb_each(to_jsonb(c)) WHERE value = 'null'`); empty != "heard_at" {
		t.Errorf("columns left empty: %s", empty)
	}
	if hidden := queryOne[string](t, pg, `SELECT string_agg(column_name, ' ' ORDER BY column_name) FROM information_schema.columns, pg_publication_tables
		WHERE table_name = 'calls' AND tablename = 'calls' AND column_name <> ALL (attnames)`); hidden != "change_seq fold heard_at" {
		t.Errorf("columns left out of the publication: %s", hidden)
	}
	if got := queryOne[string](t, pg, `SELECT concat_ws(' ', cost, turns -> 0 ->> 'latency_ms', labels ->> 'plan', config ->> 'prompt')
		FROM callfold.calls c JOIN callfold.agent_configs a ON (a.tenant, a.hash) = (c.tenant, c.agent_config_hash)`); got != "999999999999.000000001 640.5 gold Be brief." {
		t.Errorf("SQL gave %q", got)
	}
	if n := queryOne[int](t, pg, `SELECT count(*) FROM pg_partition_tree('callfold.calls') WHERE isleaf`); n != 2 {
		t.Errorf("%d partitions, want this month's and the next", n)
	}
}
