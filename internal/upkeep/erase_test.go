package upkeep_test

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/call/calltest"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/upkeep"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestEraseLeavesNothingInAnyStoreAndCountsTrue(t *testing.T) {
	t.Parallel()
	env := servertest.Start(t, func(c *server.Config) { c.Writes.Debounce = time.Hour })
	config := env.Server.Config
	p := pairOn(t, config.PostgresURL, config.ClickHouseURL)
	const said = `,"summary":"secret","transcript":"secret","recording_url":"https://example.com/secret","labels":{"name":"secret"},
		"turns":[{"index":0,"text":"secret","latency_ms":500}],"events":[{"kind":"tool","text":"secret"}]`
	ended := []*pb.Report{
		calltest.Report("retired", 0, `"status":"COMPLETED","talk_seconds":5,"to":"+14155550111"`+said),
		calltest.Report("out", 1, `"status":"COMPLETED","direction":"OUTBOUND","from":"+15550100","to":"+1 415 555 0111","agent_config":{"p":"secret"}`+said),
		calltest.Report("in", 2, `"status":"BUSY","direction":"INBOUND","from":"14155550111","agent_config":{"p":"shared"}`+said),
		calltest.Report("line", 3, `"status":"BUSY","direction":"INBOUND","from":"+15550199","to":"+14155550111"`+said),
		calltest.Report("other", 4, `"status":"COMPLETED","to":"+15550123","summary":"kept","agent_config":{"p":"shared"}`),
		calltest.Report("late", 5, `"status":"COMPLETED"`),
	}
	env.SendAndWait(ended...)
	db, err := pgx.Connect(t.Context(), config.PostgresURL)
	p.must(err)
	defer db.Close(t.Context())
	_, err = db.Exec(t.Context(), "DELETE FROM callfold.calls WHERE call_id = 'retired'")
	p.must(err)
	waiting := []*pb.Report{
		calltest.Report("late", 6, `"to":"+14155550111","summary":"secret"`),
		calltest.Report("live", 7, `"status":"IN_PROGRESS","to":"+14155550111","agent_config":{"p":"secret too"}`+said),
	}
	env.Send(waiting...)
	counters := p.inCounters()

	erased, err := p.keeper.Erase(t.Context(), env.Server.Cache, servertest.Tenant, "+1 (415) 555-0111")
	if want := (upkeep.Erased{Calls: 5, Retired: 1, Configs: 1}); err != nil || erased != want {
		t.Fatalf("erased %+v, %v; want %+v", erased, err, want)
	}
	if got := p.inCounters(); got != counters {
		t.Errorf("the counters went from %s to %s", counters, got)
	}
	wantNoTrace(t, p, &config.Stores)
	if got := p.scalar("SELECT toString(uniqExact(contact)) FROM facts WHERE call_id IN ('retired', 'out', 'in')"); got != "1" {
		t.Errorf("the person is %s contacts", got)
	}
	if c := env.Get("out"); c.From != "+15550100" || !strings.HasPrefix(c.To, "erased:") || c.Turns[0].GetLatencyMs() != 500 {
		t.Errorf("the erased call is %v", c)
	}
	if c := env.Get("other"); c.Summary != "kept" || c.AgentConfig == nil {
		t.Errorf("another person's call is %v", c)
	}

	replay := append(append(ended[1:], waiting...), calltest.Report("live", 9, `"status":"COMPLETED","summary":"secret"`))
	env.SendAndWait(replay...)
	wantNoTrace(t, p, &config.Stores)
	if c := env.Get("live"); c.Status != pb.Status_COMPLETED || c.GetTalkSeconds() != 2 {
		t.Errorf("the call that was live is %v", c)
	}
}

func wantNoTrace(t *testing.T, p *pair, stores *server.Stores) {
	t.Helper()
	contents := map[string]string{
		"calls":   p.pgScalar("SELECT string_agg(c::text || encode(fold, 'escape'), '') FROM callfold.calls AS c"),
		"configs": p.pgScalar("SELECT string_agg(config::text, '') FROM callfold.agent_configs"),
		"facts":   p.scalar("SELECT toString(groupArray((line, labels))) FROM facts"),
	}
	options, err := redis.ParseURL(stores.RedisURL)
	p.must(err)
	client := redis.NewClient(options)
	defer client.Close()
	keys, err := client.Keys(t.Context(), stores.RedisPrefix+"*").Result()
	p.must(err)
	for _, key := range keys {
		contents[key] = client.Get(t.Context(), key).Val() + strings.Join(client.HVals(t.Context(), key).Val(), "")
	}
	for place, text := range contents {
		if strings.Contains(text, "secret") || strings.Contains(text, "5550111") || strings.Contains(text, "555 0111") {
			t.Errorf("%q still holds %q", place, text)
		}
	}
}
