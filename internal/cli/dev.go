package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/dashboard"
	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/loadtest/demo"
	"github.com/callfold/callfold/mviews"
)

type devCommand struct {
	Dir        string          `default:".callfold" help:"Where the stores keep their data."`
	Demo       bool            `default:"true" negatable:"" help:"Send demo traffic, in a tenant of its own."`
	StoresOnly bool            `help:"Start the stores, with their schemas and keys, and no server."`
	Settings   server.Settings `embed:""`
}

// devTenant is the tenant of dev's CALLFOLD_API_KEY.
const devTenant = "default"

// A devRun is what the parts of `dev` share.
type devRun struct {
	dir    string
	term   *Terminal
	stack  *devstack.Stack
	config server.Config
	store  *records.Store
	// server is nil with --stores-only.
	server           *server.Server
	key, platformKey string
	// shown is the tenant that the dashboard opens with.
	shown string
	// variables go into the env file, hints are printed once it is there, and jobs run until dev stops.
	variables []variable
	hints     []string
	jobs      []func(context.Context) error
}

func (c *devCommand) Run(ctx context.Context, term *Terminal) (err error) {
	if err := c.Settings.Check(); err != nil {
		return err
	}
	d := &devRun{dir: c.Dir, term: term, shown: devTenant, config: server.Config{Settings: c.Settings}}
	if d.stack, err = devstack.Start(ctx, devstack.Options{Dir: c.Dir, Progress: term.Err}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.stack.Stop()) }()
	envFile := filepath.Join(c.Dir, "env")
	_ = os.Remove(envFile) // one left by a killed dev would say that this one is ready
	defer os.Remove(envFile)

	if d.config.Stores, err = server.NewStores(d.stack.Redis.URL(), d.stack.Postgres.URL(), d.stack.ClickHouse.URL()); err != nil {
		return err
	}
	if d.store, err = (&database{d.config.PostgresURL}).open(ctx); err != nil {
		return err
	}
	defer d.store.Close()
	steps := []func(context.Context) error{d.migrateClickHouse, d.addKeys, d.addBI}
	if !c.StoresOnly {
		steps = append(steps, d.addServer)
		if c.Demo {
			steps = append(steps, d.addDemo)
		}
		steps = append(steps, d.addDashboard)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, job := range append(d.jobs, d.stack.Wait) {
		group.Go(func() error { return job(ctx) })
	}
	group.Go(func() error { return d.announce(envFile) })
	return group.Wait()
}

func (d *devRun) migrateClickHouse(ctx context.Context) error {
	views, err := mviews.Open(d.config.ClickHouseURL)
	if err != nil {
		return err
	}
	defer views.Close()
	return views.Migrate(ctx)
}

// addKeys keeps the same keys from one run to the next, so that programs set up with them go on working.
func (d *devRun) addKeys(ctx context.Context) error {
	file := filepath.Join(d.dir, "keys")
	saved, err := readEnv(file)
	if err != nil {
		return err
	}
	keyring, err := auth.NewKeyring(ctx, d.store)
	if err != nil {
		return err
	}
	keys := []variable{{name: "CALLFOLD_API_KEY"}, {name: "CALLFOLD_PLATFORM_KEY"}}
	for i, tenant := range []string{devTenant, ""} {
		keys[i].value = saved[keys[i].name]
		if _, unusable := keyring.Authenticate(ctx, "Bearer "+keys[i].value); unusable != nil {
			if keys[i].value, err = auth.CreateKey(ctx, d.store, auth.KeySpec{Tenant: tenant, Scopes: auth.Scopes, Name: "dev"}, time.Now()); err != nil {
				return err
			}
		}
	}
	d.key, d.platformKey = keys[0].value, keys[1].value
	d.variables = append(append(d.variables, keys...),
		variable{"CALLFOLD_REDIS_URL", d.config.RedisURL},
		variable{"CALLFOLD_POSTGRES_URL", d.config.PostgresURL},
		variable{"CALLFOLD_CLICKHOUSE_URL", d.config.ClickHouseURL})
	return writeEnv(file, keys)
}

func (d *devRun) addServer(ctx context.Context) (err error) {
	d.config.DemoTenant = demo.Tenant // also with --demo=false, since an earlier run's calls stay
	if d.server, err = server.New(ctx, d.config); err != nil {
		return err
	}
	d.jobs = append(d.jobs, d.server.Run)
	d.variables = append(d.variables, variable{"CALLFOLD_ADDR", d.server.Addr()}, variable{"CALLFOLD_URL", d.server.URL()})
	d.hints = append(d.hints,
		`echo '{"call_id":"c1","status":"COMPLETED","talk_seconds":42}' | callfold send --wait -`,
		"callfold calls get c1",
		"callfold query calls connect_rate talk_minutes")
	return nil
}

func (d *devRun) addDemo(context.Context) error {
	traffic := &demo.Demo{Ingest: d.server.Ingest, Calls: d.server.Calls, File: filepath.Join(d.dir, "demo-sent"), History: demo.TwoWeeks}
	d.shown = demo.Tenant
	d.jobs = append(d.jobs, traffic.Run)
	d.hints = append(d.hints, "callfold query calls connect_rate --by region --tenant "+demo.Tenant)
	return nil
}

// addDashboard offers a link that signs in. It is written as a comment, since the other hints are commands.
func (d *devRun) addDashboard(context.Context) error {
	d.hints = append(d.hints, "# or open the dashboard: "+dashboard.SignInLink(d.server.URL(), d.platformKey, d.shown))
	return nil
}

func (d *devRun) announce(envFile string) error {
	if err := writeEnv(envFile, d.variables); err != nil {
		return err
	}
	if d.server == nil {
		fmt.Fprintln(d.term.Err, "\nThe stores are ready.")
		d.hints = append(d.hints, "callfold serve")
	} else {
		fmt.Fprintf(d.term.Err, "\ncallfold is ready: gRPC on %s, HTTP on %s\n", d.server.Addr(), d.server.URL())
	}
	fmt.Fprintf(d.term.Err, "Try, in another terminal:\n\n  source %s\n", envFile)
	for _, hint := range d.hints {
		fmt.Fprintf(d.term.Err, "  %s\n", hint)
	}
	fmt.Fprintln(d.term.Err, "\nCtrl-C stops everything, and the data stays.")
	return nil
}
