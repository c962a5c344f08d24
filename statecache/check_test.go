package statecache_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
	"github.com/callfold/callfold/statecache"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, opts statecache.Options) *statecache.Cache {
	t.Helper()
	cache, err := statecache.Open(opts)
	must(t, err)
	t.Cleanup(func() { cache.Close() })
	return cache
}

func accepted(t *testing.T, m *pb.Report) call.Report {
	t.Helper()
	r, rejection := call.Accept("acme", m, time.Now())
	if rejection != nil {
		t.Fatal(rejection)
	}
	return r
}

func TestARedisThatCouldLoseReportsIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for _, c := range []struct {
		setting, unsafe, safe string
		refusedBy             string
	}{
		{"maxmemory-policy", "volatile-lru", "noeviction", "aof replica managed"},
		{"appendfsync", "everysec", "always", "aof"},
		{"no-appendfsync-on-rewrite", "yes", "no", "aof"},
		{"appendonly", "no", "yes", "aof"},
	} {
		must(t, n.client.ConfigSet(t.Context(), c.setting, c.unsafe).Err())
		for _, durability := range []statecache.Durability{statecache.AOF, statecache.Replica, statecache.Managed} {
			err := open(t, statecache.Options{URL: n.URL(), Durability: durability}).Check(t.Context())
			if !strings.Contains(c.refusedBy, string(durability)) {
				must(t, err)
			} else if !problem.Is(err, problem.Conflict) || !strings.Contains(err.Error(), "set "+c.setting+" "+c.safe) {
				t.Errorf("%s %s with %s gave %v", c.setting, c.unsafe, durability, err)
			}
		}
		must(t, n.client.ConfigSet(t.Context(), c.setting, c.safe).Err())
	}

	// Managed services block CONFIG.
	must(t, n.client.Do(t.Context(), "ACL", "SETUSER", "default", "-config").Err())
	must(t, open(t, statecache.Options{URL: n.URL()}).Check(t.Context()))
}

func TestWithoutAReplicaNothingIsAcknowledged(t *testing.T) {
	t.Parallel()
	primary := startNode(t, "repl-diskless-sync-delay 0")
	cache := open(t, statecache.Options{URL: primary.URL(), Durability: statecache.Replica})
	reports := []call.Report{accepted(t, &pb.Report{CallId: "c"})}
	if err := cache.Append(t.Context(), reports); !problem.Is(err, problem.Unavailable) {
		t.Fatalf("got %v, want it to be unavailable", err)
	}
	replica := startNode(t, fmt.Sprint("replicaof 127.0.0.1 ", primary.Port))
	testenv.Eventually(t, "an acknowledgement", func() bool { return cache.Append(t.Context(), reports) == nil })
	if known, err := open(t, statecache.Options{URL: replica.URL()}).Known(t.Context(), []call.Key{reports[0].Key}); err != nil || !known[0] {
		t.Errorf("the replica lacks an acknowledged report (%v)", err)
	}
}

func TestAClaimIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	url, prefix := testenv.Redis(t)
	cache := open(t, statecache.Options{URL: url, Prefix: prefix})
	var reports []call.Report
	for attempt := range uint32(8) { // attempts share a shard
		reports = append(reports, accepted(t, &pb.Report{CallId: "c", Attempt: attempt + 1, Transcript: strings.Repeat("x", 800<<10)}))
	}
	must(t, cache.Append(t.Context(), reports))
	entries, more, err := cache.Claim(t.Context(), []int{reports[0].Key.Shard()}, time.Now().Add(time.Hour), 100)
	if err != nil || len(entries) != 3 || !more {
		t.Errorf("claimed %d calls, more %v, error %v; want the 3 that reach 2 MiB, and more", len(entries), more, err)
	}
}
