package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
	"github.com/callfold/callfold/statecache"
)

// A Store is one of the three.
type Store string

// The stores, by the names that their variables have.
const (
	Redis      Store = "redis"
	Postgres   Store = "postgres"
	ClickHouse Store = "clickhouse"
)

// A server is a store's process.
type server interface {
	Addr() string
	URL() string
	Kill()
	Start(context.Context) error
}

// A rig is the processes under test, and connections of its own to the stores that no fault touches.
type rig struct {
	Setup
	servers  map[Store]server
	proxies  map[Store]*proxy
	gateways []*gateway
	key      string

	cache *statecache.Cache
	store *records.Store
	// The checks read the stores for themselves, so that a fault in callfold's own reading cannot hide one in its writing.
	redis      *redis.Client
	postgres   *pgxpool.Pool
	clickhouse clickhouse.Conn

	acked, retries atomic.Int64
	// stops run in reverse.
	stops []func() error
}

const keyPrefix = "faults:"

// hurriedPolicy makes calls that last a second or two pass through checkpoints, timeouts and revisions.
var hurriedPolicy = []string{
	"CALLFOLD_FLUSH_INTERVAL=100ms", "CALLFOLD_SETTLE=1s", "CALLFOLD_DEBOUNCE=300ms", "CALLFOLD_MARKER=2s",
	"CALLFOLD_CHECKPOINT_AFTER=2s", "CALLFOLD_CHECKPOINT_EVERY=2s", "CALLFOLD_TIMEOUT_QUEUED=5s",
	"CALLFOLD_TIMEOUT_RINGING=5s", "CALLFOLD_TIMEOUT_IN_PROGRESS=5s", "CALLFOLD_TIMEOUT_TRANSCRIBING=5s",
}

// startRig runs the gateways with their defaults or, for faults, behind proxies and with hurriedPolicy.
func startRig(ctx context.Context, setup Setup, forFaults bool) (_ *rig, err error) {
	if setup.Gateways < 1 {
		return nil, errors.New("a run needs at least one gateway")
	}
	if setup.Progress == nil {
		setup.Progress = io.Discard
	}
	r := &rig{Setup: setup, proxies: map[Store]*proxy{}}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.stop())
		}
	}()
	stack, err := devstack.Start(ctx, devstack.Options{Dir: filepath.Join(r.Dir, "stores"), Progress: r.Progress})
	if err != nil {
		return nil, err
	}
	r.stops = append(r.stops, stack.Stop)
	r.servers = map[Store]server{Redis: stack.Redis, Postgres: stack.Postgres, ClickHouse: stack.ClickHouse}
	if err := errors.Join(r.connect(ctx), ctx.Err()); err != nil {
		return nil, err
	}
	if err := r.prepare(ctx); err != nil {
		return nil, err
	}

	env := []string{"CALLFOLD_REDIS_PREFIX=" + keyPrefix}
	if forFaults {
		env = append(env, hurriedPolicy...)
	}
	for name, s := range r.servers {
		url := s.URL()
		if forFaults {
			p, err := startProxy(s.Addr())
			if err != nil {
				return nil, err
			}
			r.proxies[name], url = p, strings.Replace(url, s.Addr(), p.Listen, 1)
			r.onStop(p.Stop)
		}
		env = append(env, "CALLFOLD_"+strings.ToUpper(string(name))+"_URL="+url)
	}
	var starting errgroup.Group
	for i := range r.Gateways {
		name := fmt.Sprintf("gateway-%d", i+1)
		g := &gateway{name: name, command: r.Serve, env: env, log: filepath.Join(r.Dir, name+".log")}
		r.gateways = append(r.gateways, g)
		r.onStop(g.kill)
		starting.Go(func() error { return g.start(ctx) })
	}
	return r, starting.Wait()
}

func (r *rig) onStop(stop func()) { r.stops = append(r.stops, func() error { stop(); return nil }) }

func (r *rig) stop() (err error) {
	for i := len(r.stops) - 1; i >= 0; i-- {
		err = errors.Join(err, r.stops[i]())
	}
	return err
}

func (r *rig) connect(ctx context.Context) (err error) {
	if r.cache, err = statecache.Open(statecache.Options{URL: r.servers[Redis].URL(), Prefix: keyPrefix}); err != nil {
		return err
	}
	r.stops = append(r.stops, r.cache.Close)
	if r.store, err = records.Open(r.servers[Postgres].URL()); err != nil {
		return err
	}
	r.onStop(r.store.Close)
	if r.postgres, err = pgxpool.New(ctx, r.servers[Postgres].URL()); err != nil {
		return err
	}
	r.onStop(r.postgres.Close)
	redisOptions, err := redis.ParseURL(r.servers[Redis].URL())
	if err != nil {
		return err
	}
	r.redis = redis.NewClient(redisOptions)
	r.stops = append(r.stops, r.redis.Close)
	clickhouseOptions, err := clickhouse.ParseDSN(r.servers[ClickHouse].URL())
	if err != nil {
		return err
	}
	if r.clickhouse, err = clickhouse.Open(clickhouseOptions); err != nil {
		return err
	}
	r.stops = append(r.stops, r.clickhouse.Close)
	return nil
}

// prepare makes the schemas, which the faults that alter them need from the start, and a key.
func (r *rig) prepare(ctx context.Context) (err error) {
	if err := r.store.Migrate(ctx); err != nil {
		return err
	}
	if r.key, err = auth.CreateKey(ctx, r.store, auth.KeySpec{Scopes: []auth.Scope{auth.Report}}, time.Now()); err != nil {
		return err
	}
	views, err := mviews.Open(r.servers[ClickHouse].URL())
	if err != nil {
		return err
	}
	defer views.Close()
	return views.Migrate(ctx)
}
