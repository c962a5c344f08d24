package server_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/callfold/callfold/internal/call/calltest"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// Each folder of testdata/stored holds what one release left in the three stores. Never change one.
var saveAs = flag.String("save-stored", "", "write the stores' data to this folder of testdata/stored first")

// A dump is the commands that load one release's data.
type dump struct {
	Redis      [][][]byte
	ClickHouse []string
	// Key was made by that release, and Calls is what it answered once ending had been sent.
	Key   string
	Calls []json.RawMessage
}

// ending ends or revises each saved call, which only works if its stored state is read whole.
func ending() (reports []*pb.Report) {
	for _, id := range []string{"counted", "in the outbox", "checkpointed", "in Redis"} {
		reports = append(reports, report(id, 5, `"status":"COMPLETED","billed_seconds":120`), report(id, -5, `"summary":"too early to win"`))
	}
	return reports
}

func TestDataOfEveryReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	if *saveAs != "" {
		save(t, filepath.Join("testdata", "stored", *saveAs))
	}
	dirs, _ := filepath.Glob("testdata/stored/*")
	if len(dirs) == 0 {
		t.Fatal("there is no saved data")
	}
	for _, dir := range dirs {
		config := servertest.Config(t)
		d := load(t, dir, config)
		e := servertest.Run(t, config)
		e.Key = d.Key
		e.SendAndWait(ending()...)
		for _, text := range d.Calls {
			want := new(pb.Call)
			must(t, protojson.Unmarshal(text, want))
			if diff := cmp.Diff(want, e.Get(want.CallId), protocmp.Transform(), protocmp.IgnoreFields(want, "revision", "updated_at")); diff != "" {
				t.Errorf("%s: %s", dir, diff)
			}
		}
		if got := counters(t, e); got != [3]int64{4, 4, 50e6} {
			t.Errorf("%s: counters are %v", dir, got)
		}
		testenv.Eventually(t, "Redis to drain", func() bool { return len(redisKeys(t, e)) == 0 })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, dir string, c server.Config) (d dump) {
	text, err := os.ReadFile(filepath.Join(dir, "stores.json"))
	must(t, err)
	must(t, json.Unmarshal(text, &d))
	text, err = os.ReadFile(filepath.Join(dir, "postgres.sql"))
	must(t, err)
	pg, err := pgx.Connect(t.Context(), c.PostgresURL)
	must(t, err)
	defer pg.Close(t.Context())
	_, err = pg.Exec(t.Context(), string(text))
	must(t, err)

	client := redisAt(t, c.RedisURL)
	for _, command := range d.Redis {
		args := []any{command[0], c.RedisPrefix + string(command[1])}
		for _, arg := range command[2:] {
			args = append(args, arg)
		}
		must(t, client.Do(t.Context(), args...).Err())
	}
	db, database := clickHouseAt(t, c.ClickHouseURL)
	for _, statement := range d.ClickHouse {
		_, err := db.Exec(strings.ReplaceAll(statement, "DATABASE.", database+"."))
		must(t, err)
	}
	return d
}

// save leaves a call at each stage of the path, and writes out what the stores then hold.
func save(t *testing.T, dir string) {
	e := servertest.Start(t, func(c *server.Config) { c.Writes.CheckpointOn = []string{"IN_PROGRESS"} })
	c := e.Server.Config
	at := func(id string, status pb.Status) *pb.Report {
		r := report(id, 0, calltest.EveryField)
		r.Status, r.StatusOverride, r.TimeoutSeconds, r.Cost = status, 0, nil, "0.25"
		return r
	}
	e.SendAndWait(at("counted", pb.Status_COMPLETED), at("checkpointed", pb.Status_IN_PROGRESS), at("in Redis", pb.Status_RINGING))
	d := dump{Key: e.Key}
	must(t, e.Server.Store.Exclusive(t.Context(), records.LockShip, func() error {
		e.Send(at("in the outbox", pb.Status_COMPLETED))
		waitForRow(t, e, "in the outbox", pb.Status_COMPLETED)
		d.Redis, d.ClickHouse = dumpRedis(t, c), dumpClickHouse(t, c)
		text, err := exec.Command(testenv.PostgresProgram(t, "pg_dump"), "--inserts", "--no-owner", c.PostgresURL).Output()
		must(t, err)
		// Without psql's own commands, comments, and settings that older servers lack.
		text = regexp.MustCompile(`(?m)^(\\.*|--.*|SET \w+_timeout.*|)\n`).ReplaceAll(text, nil)
		must(t, os.MkdirAll(dir, 0o755))
		return os.WriteFile(filepath.Join(dir, "postgres.sql"), text, 0o644)
	}))
	e.SendAndWait(ending()...)
	for _, id := range []string{"counted", "in the outbox", "checkpointed", "in Redis"} {
		text, err := protojson.Marshal(e.Get(id))
		must(t, err)
		d.Calls = append(d.Calls, text)
	}
	text, err := json.Marshal(d)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "stores.json"), append(bytes.ReplaceAll(text, []byte(`","CREATE`), []byte("\",\n\"CREATE")), '\n'), 0o644))
}

func dumpRedis(t *testing.T, c server.Config) (commands [][][]byte) {
	client, ctx := redisAt(t, c.RedisURL), t.Context()
	for _, key := range client.Keys(ctx, c.RedisPrefix+"*").Val() {
		add := func(name string, args ...string) {
			command := [][]byte{[]byte(name), []byte(strings.TrimPrefix(key, c.RedisPrefix))}
			for _, arg := range args {
				command = append(command, []byte(arg))
			}
			commands = append(commands, command)
		}
		switch kind := client.Type(ctx, key).Val(); {
		case strings.HasSuffix(key, ":lease"):
		case kind == "string" && client.TTL(ctx, key).Val() > 0:
			add("SET", client.Get(ctx, key).Val(), "EX", "300")
		case kind == "string":
			add("SET", client.Get(ctx, key).Val())
		case kind == "hash":
			for field, value := range client.HGetAll(ctx, key).Val() {
				add("HSET", field, value)
			}
		case kind == "zset":
			for _, z := range client.ZRangeWithScores(ctx, key, 0, -1).Val() {
				add("ZADD", fmt.Sprintf("%.0f", z.Score), fmt.Sprint(z.Member))
			}
		}
	}
	return commands
}

// dumpClickHouse gives each table with its rows, and then the incremental view. The other views hold nothing of their own.
func dumpClickHouse(t *testing.T, c server.Config) (statements []string) {
	db, database := clickHouseAt(t, c.ClickHouseURL)
	rows, err := db.Query(`SELECT name, engine, create_table_query FROM system.tables WHERE database = currentDatabase()
		AND (name = 'count_facts' OR (engine LIKE '%MergeTree' AND name NOT LIKE '.%' AND name NOT LIKE 'view\\_%')) ORDER BY name = 'count_facts', name`)
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var name, engine, create string
		var values sql.NullString
		must(t, rows.Scan(&name, &engine, &create))
		statements = append(statements, strings.ReplaceAll(create, database+".", "DATABASE."))
		if strings.HasSuffix(engine, "MergeTree") {
			must(t, db.QueryRow("SELECT arrayStringConcat(groupArray(formatRowNoNewline('Values', *)), ',') FROM "+name).Scan(&values))
		}
		if values.String != "" {
			statements = append(statements, "INSERT INTO "+name+" VALUES "+values.String)
		}
	}
	must(t, rows.Err())
	return statements
}
