// Package records keeps the truth in PostgreSQL: one row a call, the agent configs, the outbox of
// facts on their way to ClickHouse, and callfold's own settings such as keys.
package records

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/callfold/callfold/internal/problem"
)

//go:embed sql
var statements embed.FS

// statement returns the text of sql/NAME.sql. Call it when a variable is initialized, so that a wrong name fails at start.
func statement(name string) string {
	text, err := statements.ReadFile("sql/" + name + ".sql")
	if err != nil {
		panic(err)
	}
	return string(text)
}

// Store is the PostgreSQL database. It is safe for concurrent use.
type Store struct {
	pool *pgxpool.Pool
	// months holds the months whose partitions are known to exist, and secrets each tenant's contact key.
	months, secrets sync.Map
	// scans keeps slow listings from taking the connections that writers need.
	scans *semaphore.Weighted
}

// defaultConnections leaves room for reads while every writer and the shipper hold one.
const defaultConnections = 16

// Open returns a Store without connecting.
func Open(url string) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err = cmp.Or(CheckURL(url), err); err != nil {
		return nil, fmt.Errorf("reading the PostgreSQL URL: %w", err)
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	if config.ConnConfig.RuntimeParams["application_name"] == "" {
		config.ConnConfig.RuntimeParams["application_name"] = "callfold"
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, fmt.Errorf("opening PostgreSQL: %w", err)
	}
	return &Store{pool: pool, scans: semaphore.NewWeighted(int64(max(config.MaxConns/4, 1)))}, nil
}

// CheckURL refuses a PostgreSQL URL that would put part of its password into an error.
func CheckURL(url string) error { return problem.CheckLogin(url, "/@") }

// Close waits for connections in use and closes them all.
func (s *Store) Close() { s.pool.Close() }

// Ping reports whether PostgreSQL answers.
func (s *Store) Ping(ctx context.Context) error { return failure("pinging", s.pool.Ping(ctx)) }

// failure says what was being done, and marks an error that is worth trying again as unavailability.
func failure(doing string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", doing, err)
	if _, ok := errors.AsType[*problem.Error](err); ok {
		return err
	}
	if _, ok := errors.AsType[*pgconn.ConnectError](err); !ok {
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
			// Classes: 08 connection, 53 resources, 57 shut down or cancelled.
			if class := refusal.Code[:2]; class != "08" && class != "53" && class != "57" {
				return err
			}
		}
	}
	return problem.Down("PostgreSQL", err)
}

// A Lock is a job that only one process does at a time.
type Lock int32

// Advisory locks are keyed by a class and a number. The classes spell "cfl" and a digit.
const (
	classShard int32 = 0x63666c30 + iota
	classJob
)

// The jobs.
const (
	lockMigrate Lock = iota
	lockPartitions
	// LockShip is held while a shipment is frozen or sent, so holding it pauses shipping everywhere.
	LockShip
	// LockClickHouse is held while ClickHouse's schema changes.
	LockClickHouse
)

// inTx runs do in a transaction in which each statement sees what was committed before it.
func (s *Store) inTx(ctx context.Context, do func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, do)
}

// Exclusive runs do while holding the lock. The lock belongs to a transaction, so it works behind PgBouncer.
func (s *Store) Exclusive(ctx context.Context, lock Lock, do func() error) error {
	var result error
	err := s.inTx(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1, $2)", classJob, int32(lock))
		if err == nil {
			result = do()
		}
		return err
	})
	return errors.Join(result, failure("holding a lock", err))
}
