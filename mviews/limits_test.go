package mviews

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestAQueryOutOfTimeIsRefusedAndEndedInClickHouse(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	// A sleep stands for a heavy query without taking the machine from other tests.
	for _, sql := range []string{
		"DROP TABLE count_facts",
		"RENAME TABLE facts TO stored",
		"CREATE VIEW facts AS SELECT * FROM stored UNION ALL SELECT * FROM stored " +
			"WHERE (SELECT sum(sleepEachRow(0.05)) FROM numbers(100000) SETTINGS max_block_size = 1) = 0",
	} {
		if err := s.conn.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	s.Limits.QueryTime = time.Second
	_, err := ask(t, s, &pb.QueryRequest{Metrics: []string{"calls"}, Source: pb.Source_FACTS})
	if !problem.Is(err, problem.Exhausted) || !strings.Contains(err.Error(), "needs more than its 1s") {
		t.Fatalf("got %v, want the time limit", err)
	}
	const running = "SELECT count() FROM system.processes WHERE current_database = currentDatabase() AND query_id != queryID() AND query LIKE 'WITH%'"
	for giveUp := time.Now().Add(time.Minute); scalar(t, s, running) != "0"; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatal("ClickHouse is still running the query")
		}
	}
}

func TestATenantOutOfSlotsWaitsAlone(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	s.Limits.QueryTime = time.Hour
	var holding, ended sync.WaitGroup
	release := make(chan struct{})
	holding.Add(tenantSlots)
	for range tenantSlots {
		ended.Go(func() {
			_ = s.limited(t.Context(), "busy", func(context.Context) error {
				holding.Done()
				<-release
				return nil
			})
		})
	}
	free := sync.OnceFunc(func() { close(release); ended.Wait() })
	defer free()
	holding.Wait()
	of := func(tenant string) *pb.QueryRequest {
		return &pb.QueryRequest{Tenant: tenant, Metrics: []string{"calls"}}
	}

	mustAsk(t, s, of("other"))
	ship(t, s, someCalls(1, func(_ int, c *pb.Call) { c.Tenant = "busy" })...)
	s.Limits.QueryTime = 50 * time.Millisecond
	if _, err := ask(t, s, of("busy")); !problem.Is(err, problem.Exhausted) || !strings.Contains(err.Error(), "too many queries") {
		t.Errorf("with every slot taken: got %v, want to be told to try again", err)
	}
	s.Limits.QueryTime = time.Hour
	free()
	if res := mustAsk(t, s, of("busy")); res.Rows[0].Values["calls"].GetNumberValue() != 1 {
		t.Errorf("with its slots free again: %v", res)
	}
}
