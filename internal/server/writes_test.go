package server_test

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/call/calltest"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// slot opens a pgoutput slot on the ready publication. The function it returns gives the row changes
// since it was last called: "insert" or "update", with " with a hole" for an unchanged TOAST column.
func slot(t *testing.T, pg *pgx.Conn) func() []string {
	name := queryOne[string](t, pg, "SELECT slot_name FROM pg_create_logical_replication_slot(current_database(), 'pgoutput', true)")
	return func() (changes []string) {
		rows, _ := pg.Query(t.Context(), "SELECT data FROM pg_logical_slot_get_binary_changes($1, NULL, NULL, 'proto_version', '1', 'publication_names', 'callfold')", name)
		messages, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
		if err != nil {
			t.Fatal(err)
		}
		for _, data := range messages {
			message, err := pglogrepl.Parse(data)
			if err != nil {
				t.Fatal(err)
			}
			switch m := message.(type) {
			case *pglogrepl.InsertMessage:
				changes = append(changes, "insert")
			case *pglogrepl.UpdateMessage:
				changes = append(changes, "update")
				if slices.ContainsFunc(m.NewTuple.Columns, func(c *pglogrepl.TupleDataColumn) bool { return c.DataType == pglogrepl.TupleDataTypeToast }) {
					changes[len(changes)-1] += " with a hole"
				}
			}
		}
		return changes
	}
}

func redisAt(t *testing.T, url string) *redis.Client {
	options, err := redis.ParseURL(url)
	if err != nil {
		t.Fatal(err)
	}
	client := redis.NewClient(options)
	t.Cleanup(func() { client.Close() })
	return client
}

// redisKeys lists a server's keys, without their prefix and shard, and leaves out markers and leases, which expire.
func redisKeys(t *testing.T, e *servertest.Env) (kinds []string) {
	client := redisAt(t, e.Server.Config.RedisURL)
	for _, key := range client.Keys(t.Context(), e.Server.Config.RedisPrefix+"*").Val() {
		if client.TTL(t.Context(), key).Val() == -1 {
			kinds = append(kinds, key[strings.Index(key, "}:")+2:])
		}
	}
	return kinds
}

func waitForRow(t *testing.T, e *servertest.Env, id string, status pb.Status) {
	t.Helper()
	pg := postgres(t, e)
	testenv.Eventually(t, fmt.Sprintf("%s to be stored as %v", id, status), func() bool {
		return queryOne[bool](t, pg, "SELECT EXISTS (SELECT FROM callfold.calls WHERE call_id = $1 AND status = $2)", id, status.String())
	})
}

func TestAShortCallCostsOneRowChange(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	changes := slot(t, postgres(t, e))
	reports := []*pb.Report{
		report("c", 0, `"status":"QUEUED","campaign":"x"`), report("c", 1, `"status":"DIALING"`), report("c", 3, `"status":"RINGING"`),
		report("c", 9, `"status":"IN_PROGRESS"`), report("c", 15, `"turns":[{"text":"hello"}]`), report("c", 60, `"status":"TRANSCRIBING"`),
		report("c", 62, `"recording_url":"https://example.com/c"`), report("c", 68, `"status":"COMPLETED"`),
	}
	for _, r := range reports {
		e.Send(r)
		if _, err := e.Ingest.Flush(e.As(e.Key), new(pb.FlushRequest)); err != nil { // waits for whatever is due
			t.Fatal(err)
		}
	}
	if got := changes(); !slices.Equal(got, []string{"insert"}) {
		t.Errorf("the call cost %q", got)
	}
	e.Send(reports...)
	if got := liveCalls(t, e); got != "map[]" {
		t.Errorf("stragglers made it live: %s", got)
	}
	e.SendAndWait(reports...)
	if got := changes(); len(got) > 0 {
		t.Errorf("repeats cost %q", got)
	}
	if keys := redisKeys(t, e); len(keys) > 0 {
		t.Errorf("left in Redis: %q", keys)
	}
}

func TestALargeTranscriptLeavesNoHoleInTheChangeStream(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t, func(c *server.Config) { c.Writes.CheckpointAfter = time.Millisecond })
	pg := postgres(t, e)
	changes := slot(t, pg)
	r := report("c", 0, `"status":"IN_PROGRESS"`)
	for i := range uint32(500) {
		r.Turns = append(r.Turns, &pb.Turn{Index: &i, Text: rand.Text() + rand.Text()})
		r.Transcript, r.Summary = r.Transcript+rand.Text(), r.Summary+rand.Text()
	}
	e.Send(r)
	waitForRow(t, e, "c", pb.Status_IN_PROGRESS)
	e.SendAndWait(report("c", 300, `"status":"COMPLETED"`))
	e.SendAndWait(report("c", 400, `"cost":"1"`))
	if got := changes(); !slices.Equal(got, []string{"insert", "update", "update"}) {
		t.Errorf("the stream has %q", got)
	}
	if c := e.Get("c"); len(c.Turns) != 500 || c.Transcript != r.Transcript {
		t.Errorf("%d turns came through the checkpoint", len(c.Turns))
	}
	// An ordinary update does leave one, so the check above can fail.
	queryOne[int](t, pg, "UPDATE callfold.calls SET cost = 2 RETURNING 1")
	if got := changes(); !slices.Equal(got, []string{"update with a hole"}) {
		t.Errorf("a plain update gave %q", got)
	}
}

func TestTimersWriteCallsByThemselves(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t, func(c *server.Config) {
		c.Writes.Settle, c.Writes.Debounce, c.Writes.TimeoutRinging = 50*time.Millisecond, 20*time.Millisecond, 100*time.Millisecond
	})
	e.Send(report("hung up", 0, `"status":"TRANSCRIBING","talk_seconds":60,"agent_config":{"a":1}`), report("silent", 0, `"status":"RINGING","attempt":2`))
	waitForRow(t, e, "hung up", pb.Status_TRANSCRIBING)
	waitForRow(t, e, "silent", pb.Status_LOST)
	testenv.Eventually(t, "the lost call to leave the gauges", func() bool { return liveCalls(t, e) == "map[TRANSCRIBING:1]" })

	e.Send(report("hung up", 5, `"summary":"late"`), report("silent", 9, `"status":"IN_PROGRESS","attempt":2`))
	waitForRow(t, e, "silent", pb.Status_IN_PROGRESS)
	testenv.Eventually(t, "the revision, and the reopened call to be live", func() bool {
		return e.Get("hung up").GetRevision() == 2 && liveCalls(t, e) == "map[IN_PROGRESS:1 TRANSCRIBING:1]"
	})
	e.Send(report("hung up", 9, `"status":"COMPLETED"`), report("silent", 39, `"status":"COMPLETED","attempt":2`))
	testenv.Eventually(t, "Redis to drain", func() bool { return len(redisKeys(t, e)) == 0 })
	e.SendAndWait(report("silent", 39, `"status":"COMPLETED","attempt":2`))
	if got := counters(t, e); got != [3]int64{2, 2, 90e6} {
		t.Errorf("counters: %v", got)
	}
}

func TestALongLogIsCompacted(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	text := strings.Repeat("x", 20_000)
	for i := range 100 {
		e.Send(report("c", float64(i), fmt.Sprintf(`"status":"RINGING","transcript":"%s%d","agent_config":{"n":%d}`, text, i, i)))
	}
	client := redisAt(t, e.Server.Config.RedisURL)
	log := client.Keys(t.Context(), e.Server.Config.RedisPrefix+"*log:*").Val()[0]
	testenv.Eventually(t, "the log to shrink", func() bool { return client.StrLen(t.Context(), log).Val() < 300_000 })
	if c := e.Get("c"); c.Transcript != text+"99" || c.AgentConfig.AsMap()["n"] != 99.0 || c.GetRevision() != 0 {
		t.Errorf("after compaction: config %v, revision %d", c.AgentConfig, c.GetRevision())
	}
	e.SendAndWait(report("c", 100, `"status":"BUSY"`))
	testenv.Eventually(t, "the configs to be released", func() bool { return len(redisKeys(t, e)) == 0 })
	if c := e.Get("c"); c.AgentConfig.AsMap()["n"] != 99.0 {
		t.Errorf("stored config %v", c.AgentConfig)
	}
}

func clickHouseAt(t *testing.T, url string) (db *sql.DB, database string) {
	options, err := clickhouse.ParseDSN(url)
	if err != nil {
		t.Fatal(err)
	}
	db = clickhouse.OpenDB(options)
	t.Cleanup(func() { db.Close() })
	return db, options.Auth.Database
}

// counters returns calls, answered calls and microseconds of talk.
func counters(t *testing.T, e *servertest.Env) (sums [3]int64) {
	db, _ := clickHouseAt(t, e.Server.Config.ClickHouseURL)
	if err := db.QueryRow("SELECT sum(n_calls), sumIf(n_calls, answered), sum(sum_talk_us) FROM counters WHERE daily AND NOT detailed").
		Scan(&sums[0], &sums[1], &sums[2]); err != nil {
		t.Fatal(err)
	}
	return sums
}

func TestOrderRepeatsAndWritesChangeNoCallOrCounter(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t, func(c *server.Config) {
		c.Writes.CheckpointOn = []string{"QUEUED", "DIALING", "RINGING", "IN_PROGRESS"}
		c.Writes.Marker = time.Millisecond // so that a written call is gone from Redis
	})
	var want [3]int64
	cases := 0
	rapid.Check(t, func(rt *rapid.T) {
		wanted := map[string]*pb.Call{}
		var all []*pb.Report
		for range 25 {
			cases++
			id := fmt.Sprint(cases)
			reports := calltest.Reports(rt, id)
			var accepted []call.Report
			for _, m := range reports {
				r, _ := call.Accept(servertest.Tenant, proto.CloneOf(m), time.Now())
				accepted = append(accepted, r)
			}
			whole, _ := call.Fold(accepted[0].Key, nil, call.LogOf(accepted...))
			wanted[id], all = whole.Call(), append(append(all, reports...), reports[0])
		}
		for batch := range slices.Chunk(rapid.Permutation(all).Draw(rt, "order"), len(all)/4+1) {
			e.SendAndWait(batch...)
		}
		for id, c := range wanted {
			got := e.Get(id)
			if (got.AgentConfig == nil) != (c.AgentConfigHash == "") {
				rt.Errorf("call %s has the config %v for the hash %q", id, got.AgentConfig, c.AgentConfigHash)
			}
			if got.Revision, got.UpdatedAt, got.AgentConfig = c.Revision, nil, nil; !proto.Equal(got, c) {
				rt.Errorf("got  %v\nwant %v", got, c)
			}
			if call.Counted(c) {
				want[0]++
				if c.GetAnswered() {
					want[1]++
				}
				want[2] += int64(c.GetTalkSeconds()*1e6 + 0.5)
			}
		}
		if got := counters(t, e); got != want {
			rt.Errorf("counters are %v, want %v", got, want)
		}
	})
}

// A lookup that went by tenant would make every write slower as the month's partition fills.
func TestCallsAreLookedUpByTheirKeyInAnEmptyPartition(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	for round := range 8 {
		e.SendAndWait(report(fmt.Sprint(round), 0, `"status":"BUSY"`), report("revised", float64(round), `"status":"BUSY","agent":"a"`))
	}
	pg := postgres(t, e)
	e.Stop() // a backend reports its statistics when it ends
	scans := func(index string) int {
		return queryOne[int](t, pg, "SELECT sum(idx_scan) FROM pg_stat_user_indexes WHERE indexrelname LIKE 'calls\\_2%' || $1", index)
	}
	testenv.Eventually(t, "the lookups to be counted", func() bool { return scans("pkey")+scans("tenant%") >= 16 })
	if n := scans("tenant%"); n > 0 {
		t.Errorf("%d lookups went by tenant", n)
	}
}
