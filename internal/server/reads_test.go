package server_test

import (
	"bufio"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// list pages through a request given as the inside of its JSON, and returns the ids in order.
func list(t *testing.T, e *servertest.Env, key, request string) (ids []string) {
	t.Helper()
	req := new(pb.ListCallsRequest)
	if err := protojson.Unmarshal([]byte("{"+request+"}"), req); err != nil {
		t.Fatal(err)
	}
	for {
		page, err := e.Calls.ListCalls(e.As(key), req)
		if err != nil {
			t.Fatalf("%s: %v", request, err)
		}
		for _, c := range page.Calls {
			ids = append(ids, c.CallId)
		}
		if req.PageToken = page.NextPageToken; req.PageToken == "" {
			return ids
		}
	}
}

func TestListingFiltersLiveAndStoredCallsAlike(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	for set, status := range map[string]string{"LIVE": "RINGING", "STORED": "BUSY"} {
		s := `"status":"` + status + `",`
		e.SendAndWait(
			report(set+"1", 1, s+`"to":"+91 (90) 000-1","campaign":"it's; --","labels":{"a?b":"x"},"direction":"OUTBOUND"`),
			report(set+"2", 2, s+`"from":"91900001","provider_call_id":"p","parent_call_id":"q"`),
			report(set+"3", 3, s+`"campaign":"other","attempt":2`))
		for filter, want := range map[string]string{
			`"phone":"+91900001"`:                  "1 2",
			`"provider_call_id":"p"`:               "2",
			`"parent_call_id":"q"`:                 "2",
			`"call_id":"` + set + `3"`:             "3",
			`"fields":{"campaign":"it's; --"}`:     "1",
			`"fields":{"campaign":""}`:             "2",
			`"fields":{"labels.a?b":"x"}`:          "1",
			`"fields":{"direction":"outbound"}`:    "1",
			`"status":["` + status + `","LOST"]`:   "1 2 3",
			`"status":["DIALING"]`:                 "",
			`"since":"2026-03-02T10:00:02Z"`:       "2 3",
			`"until":"2026-03-02T10:00:02Z"`:       "1",
			`"phone":"91900001","call_id":"other"`: "",
		} {
			ids := list(t, e, e.Key, fmt.Sprintf(`"set":%q,"page_size":1,"filter":{%s}`, set, filter))
			slices.Sort(ids)
			if got := strings.ReplaceAll(strings.Join(ids, " "), set, ""); got != want {
				t.Errorf("%s calls with %s: %q, want %q", set, filter, got, want)
			}
		}
	}
	for _, query := range []string{"campaign=x", "filter.fields[nope]=x", "page_token=x", "page_size=1001"} {
		if code := rest(t, e, e.Key, "GET", "/v1/calls?"+query, "", nil); code != http.StatusBadRequest {
			t.Errorf("%s answered %d", query, code)
		}
	}
}

func TestPagesHoldEveryCallOnce(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	var reports []*pb.Report
	for i := range 600 {
		// Hung-up calls are both live and stored, and many calls share a time.
		status := []string{"QUEUED", "TRANSCRIBING", "COMPLETED"}[i%3]
		reports = append(reports, report(fmt.Sprint(i), float64(i/100), fmt.Sprintf(`"status":%q,"tenant":"t%d"`, status, i%2)))
	}
	e.SendAndWait(reports...)
	for request, want := range map[string]int{
		`"page_size":7`: 600, `"set":"LIVE","page_size":100`: 400, `"set":"STORED","page_size":33`: 400, `"filter":{"tenant":"t1"}`: 300,
	} {
		ids := list(t, e, e.PlatformKey, request)
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(ids)))); len(ids) != want || distinct != want {
			t.Errorf("%s: %d calls, %d distinct, want %d", request, len(ids), distinct, want)
		}
	}
}

func TestGetFindsTheLastAttemptLiveOrStored(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	for i, r := range []*pb.Report{
		report("c", 0, `"status":"BUSY"`), report("c", 60, `"status":"RINGING","attempt":2`), report("c", 120, `"status":"BUSY","attempt":3`),
	} {
		if e.SendAndWait(r); e.Get("c").Attempt != uint32(i+1) {
			t.Errorf("after attempt %d, got %v", i+1, e.Get("c"))
		}
	}
	res, err := e.Calls.BatchGetCalls(e.As(e.Key), &pb.BatchGetCallsRequest{Calls: []*pb.CallRef{{CallId: "c", Attempt: 2}, {CallId: "d"}, {CallId: "c", Attempt: 1}}})
	if err != nil || len(res.Calls) != 2 || res.Calls[0].Status != pb.Status_RINGING || res.Calls[1].Status != pb.Status_BUSY || res.Missing[0].CallId != "d" {
		t.Errorf("got %v, %v", res, err)
	}
	_, err = e.Calls.GetCall(e.As(e.Key), &pb.GetCallRequest{CallId: "c", Attempt: 4})
	wantCode(t, "a missing attempt", err, codes.NotFound)
}

func TestAReportToOneServerIsListedAndWatchedOnAnother(t *testing.T) {
	t.Parallel()
	one := servertest.Start(t)
	other := servertest.Run(t, one.Server.Config)
	watch, err := other.Calls.WatchCalls(other.As(one.Key), &pb.WatchCallsRequest{Filter: &pb.CallFilter{Fields: map[string]string{"agent": "a"}}})
	if err == nil {
		_, err = watch.Header()
	}
	if err != nil {
		t.Fatal(err)
	}
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, other.Server.URL()+"/v1/calls:watch?filter.call_id=c", nil)
	req.Header.Set("Authorization", "Bearer "+one.Key)
	overREST, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer overREST.Body.Close()

	one.Send(report("c", 0, `"agent":"a","tenant":"someone else"`), report("d", 0, `"agent":"b","tenant":"default"`))
	one.Send(report("c", 0, `"status":"RINGING","agent":"a"`))
	if ids := list(t, other, one.Key, `"set":"LIVE","filter":{"fields":{"agent":"a"}}`); !slices.Equal(ids, []string{"c"}) {
		t.Errorf("listed %q", ids)
	}
	if line, err := bufio.NewReader(overREST.Body).ReadString('\n'); !strings.Contains(line, `"RINGING"`) {
		t.Errorf("REST watched %q, %v", line, err)
	}
	// The timeout is seen too, though no report brings it.
	one.Send(report("c", 1, `"timeout_seconds":0.2`))
	for status := pb.Status_RINGING; status != pb.Status_LOST; {
		change, err := watch.Recv()
		if err != nil || change.Call.CallId != "c" || change.Call.Tenant != servertest.Tenant {
			t.Fatalf("watched %v, %v", change, err)
		}
		status = change.Call.Status
	}
	other.Stop()
	for err == nil {
		_, err = watch.Recv()
	}
	wantCode(t, "a watch when its server stops", err, codes.Unavailable)
}

func TestTheChangeFeedWaitsForATransactionThatCommitsLate(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	read := func(cursor string) (changes []string, next string) {
		for more := true; more; {
			page, err := e.Calls.ListChanges(e.As(e.Key), &pb.ListChangesRequest{Cursor: cursor, PageSize: 2})
			if err != nil {
				t.Error(err)
				break
			}
			for _, c := range page.Calls {
				changes = append(changes, fmt.Sprint(c.CallId, "@", c.GetRevision()))
			}
			cursor, more = page.Cursor, page.More
		}
		return changes, cursor
	}
	busy := func(id string) *pb.Report { return report(id, 0, `"status":"BUSY"`) }
	e.SendAndWait(busy("a"), busy("b"), busy("c"), report("live", 0, `"status":"RINGING"`))
	e.SendAndWait(report("theirs", 0, `"status":"BUSY","tenant":"other"`))
	changes, cursor := read("")
	if slices.Sort(changes); fmt.Sprint(changes) != "[a@1 b@1 c@1]" {
		t.Fatalf("from the beginning: %v", changes)
	}
	if changes, _ := read("now"); len(changes) > 0 {
		t.Errorf("from now: %v", changes)
	}

	// A lock on a's row holds its revision open, after it has drawn its place in the feed.
	pg := postgres(t, e)
	tx, err := postgres(t, e).Begin(t.Context())
	if err == nil {
		_, err = tx.Exec(t.Context(), "SELECT FROM callfold.calls WHERE call_id = 'a' FOR UPDATE")
	}
	if err != nil {
		t.Fatal(err)
	}
	waiting := func(n int) func() bool {
		return func() bool {
			return queryOne[int](t, pg, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") >= n
		}
	}
	e.Send(report("a", 1, `"status":"BUSY","end_reason":"late"`))
	testenv.Eventually(t, "the revision to be held up", waiting(1))
	later := "d" // on the other writer's shards
	for shard := func(id string) int { return call.Key{Tenant: servertest.Tenant, ID: id}.Shard() }; shard(later)%2 == shard("a")%2; {
		later += "d"
	}
	e.SendAndWait(busy(later))
	result := make(chan []string)
	go func() { changes, _ := read(cursor); result <- changes }()
	testenv.Eventually(t, "the reader to wait for it", waiting(2))
	if err := tx.Rollback(t.Context()); err != nil {
		t.Fatal(err)
	}
	if changes := <-result; !slices.Equal(changes, []string{"a@2", later + "@1"}) {
		t.Errorf("after the cursor: %v", changes)
	}
}
