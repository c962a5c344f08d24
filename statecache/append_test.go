package statecache_test

import (
	"testing"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/call/calltest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
	"github.com/callfold/callfold/statecache"
)

func openShared(t *testing.T) *statecache.Cache {
	t.Helper()
	url, prefix := testenv.Redis(t)
	return open(t, statecache.Options{URL: url, Prefix: prefix, Marker: time.Minute, Policy: call.Policy{Settle: time.Hour}})
}

func TestAConfigThatRedisHasDroppedIsSentAgain(t *testing.T) {
	t.Parallel()
	cache, ctx := openShared(t), t.Context()
	// The same time of receipt makes the second append leave the config out, however slow the machine is.
	first := accepted(t, calltest.Report("c", 0, `"status":"QUEUED","agent_config":{"prompt":"hello"}`))
	second := first
	second.Key.Attempt = 2
	must(t, cache.Append(ctx, []call.Report{first}))
	must(t, cache.Discard(ctx, []call.Key{first.Key}, time.Now()))
	record, _ := call.Fold(second.Key, nil, call.LogOf(second))
	wantConfig := func(want string) {
		t.Helper()
		if got, err := cache.Configs(ctx, []*call.Record{record}); err != nil || got[0] != want {
			t.Fatalf("Redis has the config %q (%v), want %q", got, err, want)
		}
	}
	wantConfig("")
	must(t, cache.Append(ctx, []call.Report{second}))
	wantConfig(`{"prompt":"hello"}`)
	// It is dropped again only if the refused try was not counted as a use.
	must(t, cache.Discard(ctx, []call.Key{second.Key}, time.Now()))
	wantConfig("")
}

func TestOneShardTakesMoreCallsThanLuaCanUnpack(t *testing.T) {
	t.Parallel()
	const calls = 4500
	cache, ctx := openShared(t), t.Context()
	queued, ringing := accepted(t, calltest.Report("c", 0, `"status":"QUEUED"`)), accepted(t, calltest.Report("c", 1, `"status":"RINGING"`))
	var reports []call.Report
	var keys []call.Key
	for attempt := range uint32(calls) {
		queued.Key.Attempt, ringing.Key.Attempt = attempt+1, attempt+1
		if reports, keys = append(reports, queued), append(keys, queued.Key); attempt%3 == 0 {
			reports = append(reports, ringing)
		}
	}
	want := func(queued, ringing uint32) {
		t.Helper()
		gauges, err := cache.Gauges(ctx, "acme")
		must(t, err)
		live, err := cache.CountLive(ctx)
		must(t, err)
		due, err := cache.Backlog(ctx, time.Now().Add(2*time.Hour))
		must(t, err)
		if all := int64(queued + ringing); gauges["acme"][pb.Status_QUEUED] != queued || gauges["acme"][pb.Status_RINGING] != ringing || live != all || due.Calls != all {
			t.Fatalf("gauges %v, %d live and %d due; want %d queued and %d ringing", gauges, live, due.Calls, queued, ringing)
		}
	}
	must(t, cache.Append(ctx, reports))
	want(calls*2/3, calls/3)
	must(t, cache.Discard(ctx, keys, time.Now()))
	want(0, 0)
}
