// Package baseline holds the write paths that callfold is measured against: sinks that upsert reports
// straight into callfold's own table and commit before they return. They store the fields that the
// workloads send, come out right under repeats and reordering, and do nothing else.
package baseline

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/ingest"
)

//go:embed *.sql
var files embed.FS

var templates = template.Must(template.ParseFS(files, "*.sql"))

const (
	// A baseline keeps every row in one partition, so that a run may cross the end of a month.
	month, table = "2000-01-01", "callfold.calls_2000_01"
	// connections is enough for commits to share their syncs when every report comes alone.
	connections = 32
)

// A statement holds what the SQL templates are filled in with.
type statement struct {
	Month, Table        string
	Full, Many          bool
	Status, Turns, Cost bool
	Plain               []string
	Params              []boundParam

	sql string
}

type boundParam struct {
	param
	Number string
}

func (s *statement) render(file string) string {
	var sql strings.Builder
	s.Month, s.Table = month, table
	if err := templates.ExecuteTemplate(&sql, file, s); err != nil {
		panic(err) // the templates are embedded
	}
	return sql.String()
}

// Setup readies a database that has callfold's schema. With full, the table has REPLICA IDENTITY FULL.
func Setup(ctx context.Context, conn *pgx.Conn, full bool) error {
	_, err := conn.Exec(ctx, (&statement{Full: full}).render("setup.sql"))
	return err
}

// DB is a database that Setup has readied.
type DB struct {
	pool *pgxpool.Pool
	// upserts holds a *statement for each upsertKey, and configs each configKey that is stored.
	upserts, configs sync.Map
}

type upsertKey struct {
	shape
	many bool
}

type configKey struct{ tenant, hash string }

// Open connects to a database.
func Open(ctx context.Context, url string) (*DB, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("reading the PostgreSQL URL: %w", err)
	}
	config.MinConns, config.MaxConns = connections, connections
	// An upsert has only one plan, so never spend time on looking for another.
	config.ConnConfig.RuntimeParams["plan_cache_mode"] = "force_generic_plan"
	config.ConnConfig.RuntimeParams["jit"] = "off"
	pool, err := pgxpool.NewWithConfig(ctx, config)
	return &DB{pool: pool}, err
}

// Close drops the connections.
func (db *DB) Close() { db.pool.Close() }

func (db *DB) upsert(of shape, many bool) *statement {
	if s, ok := db.upserts.Load(upsertKey{of, many}); ok {
		return s.(*statement)
	}
	s := &statement{Many: many, Status: of&withStatus != 0, Turns: of&withTurns != 0, Cost: of&withCost != 0}
	for _, p := range params {
		if of&p.needs != p.needs {
			continue
		}
		s.Params = append(s.Params, boundParam{p, "$" + strconv.Itoa(len(s.Params)+1)})
		if p.needs != 0 && p.needs < withStatus {
			s.Plain = append(s.Plain, p.Name)
		}
	}
	s.sql = s.render("upsert.sql")
	db.upserts.Store(upsertKey{of, many}, s)
	return s
}

// prepare stores the configs that are new, and orders the reports by call and time. Transactions that
// lock rows in one order cannot deadlock.
func (db *DB) prepare(ctx context.Context, reports []call.Report) ([]*call.Report, error) {
	sorted := make([]*call.Report, len(reports))
	for i := range reports {
		r := &reports[i]
		if sorted[i] = r; r.Config == nil {
			continue
		}
		key := configKey{r.Key.Tenant, r.Config.Hash}
		if _, stored := db.configs.Load(key); stored {
			continue
		}
		if _, err := db.pool.Exec(ctx, "INSERT INTO callfold.agent_configs VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", key.tenant, key.hash, r.Config.JSON()); err != nil {
			return nil, err
		}
		db.configs.Store(key, true)
	}
	slices.SortFunc(sorted, func(a, b *call.Report) int {
		if byID := strings.Compare(a.Key.ID, b.Key.ID); byID != 0 {
			return byID
		}
		return cmp.Or(strings.Compare(a.Key.Tenant, b.Key.Tenant), cmp.Compare(a.Key.Attempt, b.Key.Attempt), a.At.Compare(b.At))
	})
	return sorted, nil
}

// Direct returns a sink that runs one prepared upsert a report. Those of one request share a round
// trip and a commit.
func (db *DB) Direct() ingest.Sink {
	return direct{db, semaphore.NewWeighted(int64((runtime.NumCPU() + 1) * largeRequest))}
}

// More large transactions than keep the cores busy would only wait for each other's rows, reorder
// turns, and keep old row versions from being pruned. Small ones need company, to share their syncs.
const largeRequest = 256

type direct struct {
	*DB
	room *semaphore.Weighted
}

func (d direct) Append(ctx context.Context, reports []call.Report) error {
	weight := int64(min(len(reports), largeRequest))
	if err := d.room.Acquire(ctx, weight); err != nil {
		return err
	}
	defer d.room.Release(weight)
	sorted, err := d.prepare(ctx, reports)
	if err != nil {
		return err
	}
	batch := new(pgx.Batch)
	for _, r := range sorted {
		var w row
		w.add(r)
		s := d.upsert(w.shape(), false)
		args := make([]any, len(s.Params))
		for i := range s.Params {
			args[i] = s.Params[i].one(&w)
		}
		batch.Queue(s.sql, args...)
	}
	return d.pool.SendBatch(ctx, batch).Close()
}

// Batched returns a sink that gathers concurrent requests, merges the reports of each call, and runs one
// upsert for them all. Calls are split among a writer for each core, so writers never wait for each other's rows.
func (db *DB) Batched() ingest.Sink {
	writers := make(batched, min(runtime.NumCPU(), call.Shards))
	for i := range writers {
		writers[i] = ingest.NewBatcher(merged{db}, 1)
	}
	return writers
}

type batched []*ingest.Batcher

func (b batched) Append(ctx context.Context, reports []call.Report) error {
	if len(reports) == 1 {
		return b[reports[0].Key.Shard()%len(b)].Append(ctx, reports)
	}
	parts := make([][]call.Report, len(b))
	for _, r := range reports {
		writer := r.Key.Shard() % len(b)
		parts[writer] = append(parts[writer], r)
	}
	var group errgroup.Group
	for writer, part := range parts {
		if len(part) > 0 {
			group.Go(func() error { return b[writer].Append(ctx, part) })
		}
	}
	return group.Wait()
}

type merged struct{ *DB }

func (m merged) Append(ctx context.Context, reports []call.Report) error {
	sorted, err := m.prepare(ctx, reports)
	if err != nil {
		return err
	}
	rows := make([]row, 0, len(sorted))
	for i, r := range sorted {
		if i == 0 || r.Key != sorted[i-1].Key {
			rows = append(rows, row{})
		}
		rows[len(rows)-1].add(r)
	}
	var all shape
	for i := range rows {
		all |= rows[i].shape()
	}
	s := m.upsert(all, true)
	args := make([]any, len(s.Params))
	for i := range s.Params {
		args[i] = s.Params[i].many(rows)
	}
	_, err = m.pool.Exec(ctx, s.sql, args...)
	return err
}
