package records

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/callfold/callfold/internal/problem"
)

//go:embed migrations
var migrations embed.FS

// Migrate brings the schema up to date. Any number of processes may call it at once.
func (s *Store) Migrate(ctx context.Context) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, stdlib.OpenDBFromPool(s.pool), files,
		goose.WithTableName("callfold.migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return fmt.Errorf("reading migrations: %w", err)
	}
	defer provider.Close()
	return s.Exclusive(ctx, lockMigrate, func() error {
		if _, err := s.pool.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS callfold"); err != nil {
			return failure("creating the schema callfold", err)
		}
		_, upErr := provider.Up(ctx)
		current, known, err := provider.GetVersions(ctx)
		if err == nil && current > known {
			return problem.New(problem.Conflict, "PostgreSQL has schema version %d and this callfold knows only %d; upgrade callfold", current, known)
		}
		return failure("migrating PostgreSQL", errors.Join(upErr, err))
	})
}

// MonthOf is the partition of a row first written at t.
func MonthOf(t time.Time) time.Time {
	year, month, _ := t.UTC().Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}

// ensurePartitions makes the partitions of this month and the next. It makes no more, since every
// new call is looked up in each.
func (s *Store) ensurePartitions(ctx context.Context, now time.Time) error {
	month := MonthOf(now)
	if _, done := s.months.Load(month); done {
		return nil
	}
	err := s.inTx(ctx, func(tx pgx.Tx) error {
		batch := new(pgx.Batch)
		batch.Queue("SELECT pg_advisory_xact_lock($1, $2)", classJob, int32(lockPartitions))
		for _, m := range []time.Time{month, month.AddDate(0, 1, 0)} {
			batch.Queue("SELECT callfold.add_month($1::text::date)", m.Format(time.DateOnly))
		}
		return tx.SendBatch(ctx, batch).Close()
	})
	if err == nil {
		s.months.Store(month, true)
	}
	return failure("adding partitions", err)
}
