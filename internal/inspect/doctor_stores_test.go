package inspect_test

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/inspect"
	"github.com/callfold/callfold/internal/testenv"
	"github.com/callfold/callfold/mviews"
)

func TestDoctorFindsRedisFaults(t *testing.T) {
	server := must(devstack.StartRedis(t.Context(), devstack.RedisOptions{Dir: t.TempDir(), Config: []string{
		"appendonly no", "appendfsync everysec", "no-appendfsync-on-rewrite yes", "maxmemory-policy allkeys-lru",
	}}))
	defer server.Kill()
	admin := redis.NewClient(must(redis.ParseURL(server.URL())))
	defer admin.Close()
	apply := func(commands ...string) {
		t.Helper()
		for _, command := range commands {
			var args []any
			for word := range strings.FieldsSeq(command) {
				args = append(args, strings.Trim(word, `"`))
			}
			if err := admin.Do(t.Context(), args...).Err(); err != nil {
				t.Fatalf("%s: %v", command, err)
			}
		}
	}
	durability := "durability " + server.Addr()
	doctor(t, "--redis-url", server.URL(), "--durability", "replica").expect(t, durability, inspect.Problem, "no replica")
	doctor(t, "--redis-url", server.URL(), "--durability", "managed").expect(t, durability, inspect.Note)
	found := doctor(t, "--redis-url", server.URL())
	apply(found.expect(t, durability, inspect.Problem).Fix...)
	apply(found.expect(t, "eviction "+server.Addr(), inspect.Problem, "allkeys-lru").Fix...)
	doctor(t, "--redis-url", server.URL()).expectNone(t, "")

	apply("ACL SETUSER USER on >secret +info +@connection")
	limited := "redis://USER:secret@" + server.Addr()
	found = doctor(t, "--redis-url", limited)
	found.expect(t, durability, inspect.Warning, "could not be checked")
	apply(found.expect(t, "privileges", inspect.Problem).Fix...)
	doctor(t, "--redis-url", limited).expectNone(t, "")

	apply("CONFIG SET maxmemory 1")
	doctor(t, "--redis-url", server.URL()).expect(t, "memory "+server.Addr(), inspect.Warning)
}

func TestDoctorFindsStalledViews(t *testing.T) {
	address := testenv.ClickHouse(t)
	conn := must(clickhouse.Open(must(clickhouse.ParseDSN(address))))
	defer conn.Close()
	create := func(n int, value, owner string) string {
		return fmt.Sprintf("CREATE MATERIALIZED VIEW view_%016[1]x_%016[1]x REFRESH EVERY 1 HOUR ENGINE = Memory AS (SELECT %s AS n FROM numbers(1)) COMMENT '%s'", n, value, owner)
	}
	for _, sql := range []string{
		create(1, "throwIf(number = 0, 'out of luck')", `upsells:Bo\'s`), create(2, "1", "paused:"), create(3, "1", "healthy:"),
		fmt.Sprintf("SYSTEM STOP VIEW view_%016[1]x_%016[1]x", 2),
	} {
		if err := conn.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	var found findings
	testenv.Eventually(t, "a refresh to fail", func() bool {
		found = doctor(t, "--clickhouse-url", address)
		return found["view upsells of Bo's"].Found != "" && strings.Contains(found["view paused"].Found, "stopped") || found["connection"].Found != ""
	})
	if fix := found.expect(t, "view upsells of Bo's", inspect.Problem, "out of luck").Fix[0]; fix != `callfold views refresh 'upsells' --tenant='Bo'\''s'` {
		t.Error(fix)
	}
	found.expect(t, "view paused", inspect.Problem, "stopped")
	found.expectNone(t, "view healthy", "privileges")
}

func TestDoctorFindsLooseLogins(t *testing.T) {
	server := must(devstack.StartClickHouse(t.Context(), devstack.ClickHouseOptions{Dir: t.TempDir()}))
	defer server.Kill()
	setUsers := func(profiles map[string]string, grants map[string][]string) {
		t.Helper()
		var p, u strings.Builder
		for name, profile := range profiles {
			read := "GRANT SELECT ON callfold.calls"
			if name == "stranger" {
				read = "GRANT SELECT ON other.calls"
			}
			fmt.Fprintf(&p, "<%s>%s</%[1]s>", name, profile)
			fmt.Fprintf(&u, "<%s><password>secret</password><profile>%[1]s</profile><grants><query>%s</query></grants></%[1]s>", name,
				strings.Join(append(grants[name], read), "</query><query>"))
		}
		if err := server.SetUsers(t.Context(), []byte("<profiles>"+p.String()+"</profiles><users>"+u.String()+"</users>")); err != nil {
			t.Fatal(err)
		}
	}
	const limits = `<max_memory_usage>1000000000</max_memory_usage><max_execution_time>9</max_execution_time>
		<max_concurrent_queries_for_user>2</max_concurrent_queries_for_user>`
	profiles := map[string]string{
		"bare": "", "stranger": "", "service": "", "frozen": limits + "<readonly>1</readonly>",
		"capped": limits + `<readonly>2</readonly><constraints><max_memory_usage><max>1000000000</max></max_memory_usage>
			<max_execution_time><min>1</min><max>9</max></max_execution_time></constraints>`,
	}
	grants := map[string][]string{"service": {"GRANT INSERT ON callfold.*"}}
	setUsers(profiles, grants)
	service := must(url.Parse(server.URL()))
	service.User = url.UserPassword("service", "secret")

	found := doctor(t, "--clickhouse-url", server.URL())
	profiles["bare"] = strings.Join(found.expect(t, "bi-login bare", inspect.Problem, "no max_memory_usage, max_execution_time, max_concurrent").Fix, "")
	found.expect(t, "bi-login capped", inspect.Problem, "lift its own max_memory_usage, max_concurrent_queries_for_user.")
	if len(found) != 2 {
		t.Errorf("%+v", found)
	}
	found = doctor(t, "--clickhouse-url", service.String())
	for _, grant := range append(found.expect(t, "privileges", inspect.Problem).Fix, found.expect(t, "bi-login", inspect.Warning).Fix...) {
		grants["service"] = append(grants["service"], strings.TrimSuffix(grant, " TO `service`;"))
	}

	delete(profiles, "capped")
	setUsers(profiles, grants)
	doctor(t, "--clickhouse-url", service.String()).expectNone(t, "")

	own := mviews.BIAccess{
		Database: "callfold", Limits: mviews.BILimits{Memory: 1 << 30, Time: time.Minute, Threads: 1, Queries: 2},
		Logins: []mviews.BILogin{{User: "analyst", Tenant: "default", Hash: make([]byte, sha256.Size)}},
	}
	if err := server.SetUsers(t.Context(), []byte(own.XML())); err != nil {
		t.Fatal(err)
	}
	doctor(t, "--clickhouse-url", server.URL()).expectNone(t, "")
}
