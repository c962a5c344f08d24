package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/callfold/callfold/internal/wait"
)

// A kind of fault strikes, lasts a while, and has healed when it returns.
type kind struct {
	name   string
	strike func(context.Context, *rig, dice) error
}

var (
	killRedis = kind{"kill -9 Redis", kill(Redis)}
	retryLate = kind{"retry a shipment after its dedup window", lateShipment}

	storeKinds = []kind{
		killRedis, {"kill -9 PostgreSQL", kill(Postgres)}, {"kill -9 ClickHouse", kill(ClickHouse)},
		{"cut off Redis", cut(Redis)}, {"cut off PostgreSQL", cut(Postgres)}, {"cut off ClickHouse", cut(ClickHouse)},
		{"stall Redis", stall(Redis)}, {"stall PostgreSQL", stall(Postgres)}, {"stall ClickHouse", stall(ClickHouse)},
		{"send Redis half a request", halve(Redis)}, {"send PostgreSQL half a request", halve(Postgres)},
		{"send ClickHouse half a request", halve(ClickHouse)},
		{"lose the reply to a script", loseReplies(Redis, endsScript)},
		{"lose the reply to a commit", loseReplies(Postgres, endsCommit)},
		{"lose the reply to an insert", loseInsertReplies},
		retryLate,
		{"fill Redis", fillRedis},
	}
	gatewayKinds = []kind{
		{"kill -9 a gateway", restartGateway(syscall.SIGKILL)},
		{"SIGTERM a gateway", restartGateway(syscall.SIGTERM)},
		{"pause a finalizer past its lease", pauseGateway(2 * time.Second)},
	}
	// freezeGateway outlasts every timeout on its locks. It is slow, so a long run has it once.
	freezeGateway = kind{"pause a finalizer past its locks", pauseGateway(45 * time.Second)}

	// exposes is the fault that each safeguard is there for.
	exposes = map[Safeguard]kind{AppendOnly: killRedis, ShipmentLookup: retryLate}
)

func (r *rig) disable(ctx context.Context, s Safeguard) error {
	switch s {
	case "":
		return nil
	case AppendOnly:
		return r.redis.ConfigSet(ctx, "appendonly", "no").Err()
	case ShipmentLookup:
		_, err := r.postgres.Exec(ctx, query("forget_tries"))
		return err
	default:
		return fmt.Errorf("there is no safeguard %q; the safeguards are %s and %s", s, AppendOnly, ShipmentLookup)
	}
}

func kill(s Store) func(context.Context, *rig, dice) error {
	return func(ctx context.Context, r *rig, d dice) error {
		r.servers[s].Kill()
		if err := wait.For(ctx, d.hold); err != nil {
			return err
		}
		return r.revive(ctx, s)
	}
}

// revive starts a killed store, and gets rid of the rig's own dead connections to it.
func (r *rig) revive(ctx context.Context, s Store) error {
	if err := r.servers[s].Start(ctx); err != nil {
		return err
	}
	r.postgres.Reset()
	return await(ctx, "the stores to answer", func() bool {
		return r.redis.Ping(ctx).Err() == nil && r.clickhouse.Ping(ctx) == nil
	})
}

func cut(s Store) func(context.Context, *rig, dice) error {
	return func(ctx context.Context, r *rig, d dice) error {
		r.proxies[s].Stop()
		return errors.Join(wait.For(ctx, d.hold), r.proxies[s].restart(ctx))
	}
}

// restart waits, since a short-lived connection may have been given the port meanwhile.
func (p *proxy) restart(ctx context.Context) error {
	return await(ctx, "the proxy's port", func() bool { return p.Start() == nil })
}

// stall holds back one direction and then delivers it all, late. One stall in four outlasts the clients' timeouts.
func stall(s Store) func(context.Context, *rig, dice) error {
	return func(ctx context.Context, r *rig, d dice) error {
		v, released := r.proxies[s].requests, make(chan struct{})
		if d.pick%2 == 0 {
			v = r.proxies[s].replies
		}
		if d.pick/2%4 == 0 {
			d.hold *= 6
		}
		defer close(released)
		defer v.set(func(chunk []byte) (int, bool) {
			<-released
			return len(chunk), false
		})()
		return wait.For(ctx, d.hold)
	}
}

// halve breaks connections in the middle of a large request: reports, rows or facts.
func halve(s Store) func(context.Context, *rig, dice) error {
	const large = 2048
	return func(ctx context.Context, r *rig, d dice) error {
		return breakWhen(ctx, r.proxies[s].requests, d, func(chunk []byte) (int, bool) { return len(chunk) / 2, len(chunk) > large })
	}
}

func endsScript(chunk []byte) bool { return bytes.HasSuffix(chunk, []byte(":1\r\n")) }
func endsCommit(chunk []byte) bool { return bytes.Contains(chunk, []byte("COMMIT\x00Z")) }

// endsQuery finds the native protocol's EndOfStream packet.
func endsQuery(chunk []byte) bool { return chunk[len(chunk)-1] == 5 }

// loseReplies lets the store do its work, and breaks the connection in place of saying so.
func loseReplies(s Store, matches func([]byte) bool) func(context.Context, *rig, dice) error {
	return func(ctx context.Context, r *rig, d dice) error {
		return breakWhen(ctx, r.proxies[s].replies, d, func(chunk []byte) (int, bool) { return 0, matches(chunk) })
	}
}

// watchInserts sets a flag whenever a shipment starts on its way to ClickHouse.
func (r *rig) watchInserts() (inserted *atomic.Bool, unset func()) {
	inserted = new(atomic.Bool)
	return inserted, r.proxies[ClickHouse].requests.set(func(chunk []byte) (int, bool) {
		inserted.CompareAndSwap(false, bytes.Contains(chunk, []byte("insert_deduplication_token")))
		return len(chunk), false
	})
}

func loseInsertReplies(ctx context.Context, r *rig, d dice) error {
	inserted, unset := r.watchInserts()
	defer unset()
	return loseReplies(ClickHouse, func(chunk []byte) bool { return endsQuery(chunk) && inserted.Swap(false) })(ctx, r, d)
}

// breakWhen applies a rule to every other chunk that it matches, so that work goes on and is hit at
// each of its steps. It lasts for the hold, and until the rule has been applied.
func breakWhen(ctx context.Context, v *valve, d dice, breaks rule) error {
	var matched atomic.Int64
	defer v.set(func(chunk []byte) (int, bool) {
		if pass, matches := breaks(chunk); matches && matched.Add(1)%2 == 1 {
			return pass, true
		}
		return len(chunk), false
	})()
	if err := wait.For(ctx, d.hold); err != nil {
		return err
	}
	return await(ctx, "a connection to break", func() bool { return matched.Load() > 0 })
}

// lateShipment leaves a shipment landed but unconfirmed, and then makes it as if hours had passed.
func lateShipment(ctx context.Context, r *rig, _ dice) error {
	p := r.proxies[ClickHouse]
	inserted, unwatch := r.watchInserts()
	defer unwatch()
	unset := p.replies.set(func(chunk []byte) (int, bool) {
		if inserted.Load() && endsQuery(chunk) {
			return 0, true
		}
		return len(chunk), false
	})
	defer unset()
	// Seen twice, the shipment is not one that was confirmed just before the rule was set.
	var last string
	err := await(ctx, "a shipment to land unconfirmed", func() bool {
		var id string
		var facts uint64
		if r.postgres.QueryRow(ctx, "SELECT id::text FROM callfold.shipment").Scan(&id) != nil ||
			r.clickhouse.QueryRow(ctx, "SELECT count() FROM facts WHERE shipment = ?", id).Scan(&facts) != nil || facts == 0 {
			return false
		}
		again := id == last
		last = id
		return again
	})
	if err != nil {
		return err
	}
	p.Stop()
	unset()
	return errors.Join(r.forgetShipments(ctx), p.restart(ctx))
}

// forgetShipments empties the dedup window of every table, by closing it and opening it again.
func (r *rig) forgetShipments(ctx context.Context) error {
	var tables []struct{ Name, Size string }
	if err := r.clickhouse.Select(ctx, &tables, query("dedup_windows")); err != nil {
		return err
	}
	for _, t := range tables {
		for _, size := range []string{"0", t.Size} {
			if err := r.clickhouse.Exec(ctx, fmt.Sprintf("ALTER TABLE `%s` MODIFY SETTING non_replicated_deduplication_window = %s", t.Name, size)); err != nil {
				return err
			}
		}
	}
	return nil
}

// fillRedis lowers Redis's limit to below what it holds, until it has refused reports.
func fillRedis(ctx context.Context, r *rig, d dice) error {
	refusals := func() string { return r.redis.InfoMap(ctx, "errorstats").Item("Errorstats", "errorstat_OOM") }
	used, err := strconv.Atoi(r.redis.InfoMap(ctx, "memory").Item("Memory", "used_memory"))
	if err != nil {
		return fmt.Errorf("reading Redis's memory: %w", err)
	}
	before := refusals()
	if err := r.redis.ConfigSet(ctx, "maxmemory", strconv.Itoa(used/4)).Err(); err != nil {
		return err
	}
	return errors.Join(
		await(ctx, "Redis to refuse a write", func() bool { return refusals() != before }),
		wait.For(ctx, d.hold), r.redis.ConfigSet(ctx, "maxmemory", "0").Err())
}

// aim picks a gateway, and waits a moment for it to be in the middle of writing or shipping.
func (r *rig) aim(ctx context.Context, d dice) (*gateway, error) {
	g := r.gateways[d.pick%len(r.gateways)]
	ctx, cancel := context.WithTimeout(ctx, d.hold)
	defer cancel()
	for busy := false; !busy && wait.For(ctx, 2*time.Millisecond) == nil; {
		_ = r.postgres.QueryRow(ctx, query("holds_lock"), g.name).Scan(&busy) // PostgreSQL may be down just now
	}
	return g, g.crashed()
}

func restartGateway(signal syscall.Signal) func(context.Context, *rig, dice) error {
	return func(ctx context.Context, r *rig, d dice) error {
		g, err := r.aim(ctx, d)
		if err != nil {
			return err
		}
		if g.end(signal); signal == syscall.SIGTERM && !g.cmd.ProcessState.Success() {
			return fmt.Errorf("%s did not stop cleanly (%s); see %s", g.name, g.cmd.ProcessState, g.log)
		}
		return g.start(ctx)
	}
}

func pauseGateway(least time.Duration) func(context.Context, *rig, dice) error {
	return func(ctx context.Context, r *rig, d dice) error {
		g, err := r.aim(ctx, d)
		if err != nil {
			return err
		}
		return errors.Join(g.cmd.Process.Signal(syscall.SIGSTOP), wait.For(ctx, least+d.hold), g.cmd.Process.Signal(syscall.SIGCONT))
	}
}
