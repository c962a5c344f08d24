package inspect

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/importer"
	"github.com/callfold/callfold/internal/records"
)

// EstimateOptions says which table to watch, and how to read it.
type EstimateOptions struct {
	URL, Table string
	// IDColumn defaults to the primary key, and ConfigColumn to agent_config if there is one.
	IDColumn, StatusColumn, ConfigColumn string
	// Statuses says what the table's words mean, as for an import.
	Statuses map[string]string
	Policy   call.Policy
	For      time.Duration
	// Watching is called once every later change is sure to be seen.
	Watching func(table string)
}

// Volume is an amount of change data: pgoutput's row messages in text format.
type Volume struct {
	Changes int64 `json:"changes"`
	Bytes   int64 `json:"bytes"`
}

func (v *Volume) add(bytes int) { v.Changes, v.Bytes = v.Changes+1, v.Bytes+int64(bytes) }

// An Estimate is what a table sent while it was watched.
type Estimate struct {
	Table   string  `json:"table"`
	Seconds float64 `json:"seconds"`
	// Seen is every change, and Holes the updates that left a large value out altogether.
	Seen    Volume `json:"seen"`
	Inserts int64  `json:"inserts"`
	Holes   int64  `json:"unchanged_toast_updates"`
	// Calls counts the rows that were followed from their insert to an outcome, and Unfinished those that had none yet.
	Calls      int64 `json:"calls"`
	Unfinished int64 `json:"unfinished"`
	// Today is what those calls sent, and Callfold what callfold would have for them.
	Today    Volume `json:"today"`
	Callfold Volume `json:"callfold"`
	// UnknownStatuses lists words that were taken for no change of status.
	UnknownStatuses []string `json:"unknown_statuses"`
}

// Watch follows a table for opts.For, or until ctx ends, and returns what it saw until then. It writes
// nothing, and its replication slot goes with its connection, however the process ends.
func Watch(ctx context.Context, opts EstimateOptions) (*Estimate, error) {
	readStatus, err := importer.StatusReader(opts.Statuses)
	if err != nil {
		return nil, err
	}
	config, err := pgx.ParseConfig(opts.URL)
	if err = cmp.Or(records.CheckURL(opts.URL), err); err != nil {
		return nil, fmt.Errorf("reading the PostgreSQL URL: %w", err)
	}
	config.RuntimeParams["application_name"] = "callfold estimate"
	var t *table
	if err := briefly(ctx, config, func(conn *pgx.Conn) (err error) {
		t, err = findTable(ctx, conn, &opts)
		return err
	}); err != nil {
		return nil, err
	}
	s, err := openStream(ctx, &config.Config)
	if err != nil {
		return nil, err
	}
	defer s.close()
	opts.Watching(t.name)

	began, counts := time.Now(), newTally(t, readStatus)
	watching, stop := context.WithTimeout(ctx, opts.For)
	defer stop()
	if err := s.follow(watching, counts.take, func() bool { return false }); err != nil {
		return nil, err
	}
	catchingUp, stop := context.WithTimeout(context.WithoutCancel(ctx), catchUpTime)
	defer stop()
	var end pglogrepl.LSN
	if err := briefly(catchingUp, config, func(conn *pgx.Conn) error {
		return conn.QueryRow(catchingUp, logEnd, pgx.QueryExecModeExec).Scan(&end)
	}); err != nil {
		return nil, fmt.Errorf("finding the end of the log: %w", err)
	}
	watched := time.Since(began)
	if err := s.follow(catchingUp, counts.take, func() bool { return s.read >= end }); err != nil {
		return nil, err
	}
	estimate := counts.estimate(&opts.Policy)
	estimate.Seconds = watched.Seconds()
	return estimate, nil
}

const logEnd = "SELECT (CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END)::text"

// briefly connects for one question, since a connection left idle for the whole watch might be cut.
func briefly(ctx context.Context, config *pgx.ConnConfig, ask func(*pgx.Conn) error) error {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return fmt.Errorf("connecting to PostgreSQL: %w", err)
	}
	defer conn.Close(ctx)
	return ask(conn)
}
