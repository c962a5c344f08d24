package devstack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// urls names the three stores of a stack.
type urls struct{ redis, postgres, clickHouse string }

func urlsOf(s *Stack) urls { return urls{s.Redis.URL(), s.Postgres.URL(), s.ClickHouse.URL()} }

func storesOf(s *Stack) []*store {
	return []*store{&s.Redis.store, &s.Postgres.store, &s.ClickHouse.store}
}

// addRow writes one more row to each store.
func (u urls) addRow(t *testing.T) {
	t.Helper()
	must(t, openRedis(t, u.redis).Incr(t.Context(), "rows").Err())
	execSQL(t, u.postgres, "CREATE TABLE IF NOT EXISTS t (n int)", "INSERT INTO t VALUES (1)")
	execSQL(t, u.clickHouse, "CREATE TABLE IF NOT EXISTS t (n Int32) ORDER BY n", "INSERT INTO t SELECT 1")
}

func (u urls) wantRows(t *testing.T, n int) {
	t.Helper()
	for name, got := range map[string]string{
		"Redis":      openRedis(t, u.redis).Get(t.Context(), "rows").Val(),
		"PostgreSQL": queryText(t, u.postgres, "SELECT count(*) FROM t"),
		"ClickHouse": queryText(t, u.clickHouse, "SELECT count(*) FROM t"),
	} {
		if got != strconv.Itoa(n) {
			t.Errorf("%s has %q rows, want %d", name, got, n)
		}
	}
}

// TestStack takes one stack through its life, since each start costs a second.
func TestStack(t *testing.T) {
	t.Parallel()
	// Closed to other users, and with characters that configuration files mind.
	dir := filepath.Join(t.TempDir(), `Zoë's "R&D" <1> $x`)
	s := startStack(t, dir)
	u := urlsOf(s)
	u.addRow(t)

	t.Run("settings", func(t *testing.T) {
		for name, want := range map[string]string{
			"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction", "save": "", "bind": "127.0.0.1",
		} {
			if got, ok := openRedis(t, u.redis).ConfigGet(t.Context(), name).Val()[name]; !ok || got != want {
				t.Errorf("Redis has %s = %q, want %q", name, got, want)
			}
		}
		for name, want := range map[string]string{
			"wal_level": "logical", "fsync": "on", "server_encoding": "UTF8", "listen_addresses": "127.0.0.1",
		} {
			if got := queryText(t, u.postgres, "SHOW "+name); got != want {
				t.Errorf("PostgreSQL has %s = %q, want %q", name, got, want)
			}
		}
	})

	t.Run("a wrong password is refused", func(t *testing.T) {
		wrong := func(url string, st *store) string { return strings.Replace(url, st.Password, "wrong", 1) }
		wantError(t, openRedis(t, wrong(u.redis, &s.Redis.store)).Ping(t.Context()).Err(), "WRONGPASS")
		wantError(t, openSQL(t, wrong(u.postgres, &s.Postgres.store)).PingContext(t.Context()), "28P01")
		wantError(t, openSQL(t, wrong(u.clickHouse, &s.ClickHouse.store)).PingContext(t.Context()), "516")
		if _, err := openSQL(t, "clickhouse://default@"+s.ClickHouse.Addr()).ExecContext(t.Context(), "SELECT * FROM callfold.t"); err == nil {
			t.Error("the user without a password read a table")
		}
		u.wantRows(t, 1)
	})

	t.Run("passwords stay private", func(t *testing.T) {
		for _, st := range storesOf(s) {
			args, err := exec.CommandContext(t.Context(), "ps", "-ww", "-o", "args=", "-p", strconv.Itoa(st.PID())).Output()
			must(t, err)
			if strings.Contains(string(args), st.Password) {
				t.Errorf("%s has its password in its arguments", st.name)
			}
			must(t, filepath.WalkDir(st.dir, func(path string, entry fs.DirEntry, _ error) error {
				if entry.Name() == "data" {
					return fs.SkipDir
				}
				content, _ := os.ReadFile(path)
				if info, err := entry.Info(); err == nil && strings.Contains(string(content), st.Password) && info.Mode().Perm() != 0o600 {
					t.Errorf("%s holds a password and has mode %s", path, info.Mode())
				}
				return nil
			}))
		}
	})

	t.Run("a second start is refused", func(t *testing.T) {
		if _, err := Start(t.Context(), Options{Dir: dir}); !errors.Is(err, ErrInUse) || !strings.Contains(err.Error(), dir) {
			t.Errorf("got %v, want ErrInUse with the folder", err)
		}
		if _, err := StartRedis(t.Context(), RedisOptions{Dir: s.Redis.dir}); !errors.Is(err, ErrInUse) {
			t.Errorf("got %v for one store, want ErrInUse", err)
		}
	})

	t.Run("data and refreshable views survive Kill", func(t *testing.T) {
		execSQL(t, u.clickHouse, "CREATE MATERIALIZED VIEW v REFRESH EVERY 1 SECOND ORDER BY () AS SELECT count() AS n FROM callfold.t")
		for _, st := range storesOf(s) {
			st.Kill()
			if st.PID() != 0 || checkPort(st.Port) != nil {
				t.Errorf("%s outlived Kill", st.name)
			}
			must(t, st.Start(t.Context()))
			if len(st.died) != 0 {
				t.Errorf("Kill was taken for a crash: %v", <-st.died)
			}
		}
		u.addRow(t)
		u.wantRows(t, 2)
		eventually(t, "a refresh", func() bool { return queryText(t, u.clickHouse, "SELECT sum(n) FROM v") == "2" })
	})

	t.Run("Wait names a store that died", func(t *testing.T) {
		must(t, syscall.Kill(s.Postgres.PID(), syscall.SIGKILL))
		wantError(t, s.Wait(t.Context()), "PostgreSQL died", "ready to accept connections")
		must(t, s.Postgres.Start(t.Context()))
	})

	t.Run("a restart keeps data and the ports that are free", func(t *testing.T) {
		running := []*process{s.Redis.proc, s.Postgres.proc, s.ClickHouse.proc}
		must(t, s.Stop())
		must(t, s.Wait(t.Context()))
		for _, proc := range running {
			if !proc.cmd.ProcessState.Success() && proc.stopSignal != syscall.SIGKILL {
				t.Errorf("%s stopped with %s", proc.cmd.Path, proc.cmd.ProcessState)
			}
		}
		taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", s.Redis.Addr())
		must(t, err)
		defer taken.Close()
		wantError(t, s.Redis.Start(t.Context()), s.Redis.Addr(), "in use")
		must(t, s.Redis.Stop())

		again := urlsOf(startStack(t, dir))
		if again.redis == u.redis || again.postgres != u.postgres || again.clickHouse != u.clickHouse {
			t.Errorf("got %v after %v, want a new port for Redis alone", again, u)
		}
		again.wantRows(t, 2)
	})
}

func TestStoresDieWithTheirParent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	self, err := os.Executable()
	must(t, err)
	parent := exec.CommandContext(t.Context(), self)
	parent.Env, parent.Stderr = append(os.Environ(), parentEnv+"="+dir), os.Stderr
	_, err = parent.StdinPipe()
	must(t, err)
	out, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	var u urls
	_, err = fmt.Fscan(out, &u.redis, &u.postgres, &u.clickHouse)
	must(t, err)
	u.addRow(t)

	// A backend in the middle of a query does not notice that its server has gone.
	busy := openSQL(t, u.postgres)
	go func() { _, _ = busy.ExecContext(t.Context(), "DO $$ BEGIN LOOP END LOOP; END $$") }()
	eventually(t, "a busy backend", func() bool {
		return queryText(t, u.postgres, "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'DO %'") == "1"
	})
	must(t, parent.Process.Kill())
	wantError(t, parent.Wait(), "killed")

	// Start waits for the run locks, which any surviving process would hold.
	if again := urlsOf(startStack(t, dir)); again != u {
		t.Fatalf("got %v after %v", again, u)
	}
	u.wantRows(t, 1)
}

func TestStoreOutlivesTheThreadAndContextThatStartedIt(t *testing.T) {
	t.Parallel()
	var r *Redis
	dir, started := t.TempDir(), make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		ctx, cancel := context.WithCancel(t.Context())
		var err error
		r, err = StartRedis(ctx, RedisOptions{Dir: dir, Config: []string{"maxmemory 64mb"}, Password: `a "b" \c@/`})
		cancel()
		started <- err
	}()
	must(t, <-started)
	stopAtEnd(t, r)
	if got := openRedis(t, r.URL()).ConfigGet(t.Context(), "maxmemory"); got.Val()["maxmemory"] != "67108864" {
		t.Errorf("got %v", got)
	}
}

func TestFailedStartGivesTheCauseAndFreesTheFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, err := StartRedis(t.Context(), RedisOptions{Dir: dir, Config: []string{"no-such-setting 1"}})
	wantError(t, err, "start Redis", "no-such-setting")
	_, err = StartRedis(t.Context(), RedisOptions{Dir: dir, Config: []string{"requirepass other"}})
	wantError(t, err, "WRONGPASS")
	r, err := StartRedis(t.Context(), RedisOptions{Dir: dir})
	must(t, err)
	must(t, r.Stop())

	must(t, os.WriteFile(filepath.Join(dir, "state.json"), []byte("{"), 0o600))
	_, err = StartRedis(t.Context(), RedisOptions{Dir: dir})
	wantError(t, err, "state.json")
	_, err = Start(t.Context(), Options{Dir: filepath.Join(dir, "state.json")})
	wantError(t, err, "not a directory")
}

func TestClickHouseUsersAndConfig(t *testing.T) {
	t.Parallel()
	opts := ClickHouseOptions{Dir: t.TempDir(), Config: "<macros><shard>north</shard></macros>"}
	c, err := StartClickHouse(t.Context(), opts)
	must(t, err)
	stopAtEnd(t, c)
	if got := queryText(t, c.URL(), "SELECT getMacro('shard')"); got != "north" {
		t.Errorf("got macro %q", got)
	}

	users := []byte(`<clickhouse>
		<profiles><small><max_result_rows>7</max_result_rows></small></profiles>
		<users><reader><password>secret</password><profile>small</profile></reader></users>
	</clickhouse>`)
	wantReader := func() {
		t.Helper()
		if got := queryText(t, "clickhouse://reader:secret@"+c.Addr(), "SELECT getSetting('max_result_rows')"); got != "7" {
			t.Errorf("the reader's limit is %s, want 7", got)
		}
	}
	must(t, c.SetUsers(t.Context(), users))
	wantReader()

	wantError(t, c.SetUsers(t.Context(), []byte("<clickhouse><users><odd/></users></clickhouse>")), "odd")
	wantReader()

	must(t, c.Stop())
	c, err = StartClickHouse(t.Context(), opts)
	must(t, err)
	stopAtEnd(t, c)
	pid := c.PID()
	must(t, c.SetUsers(t.Context(), users))
	if c.PID() != pid {
		t.Error("the same users restarted the engine")
	}
	wantReader()
}
