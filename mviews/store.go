// Package mviews is the only package that speaks to ClickHouse. It ships signed facts, from which
// an incremental view keeps exact counters, runs metric queries, and manages refreshable views and
// BI access.
package mviews

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/callfold/callfold/internal/problem"
)

// writerConns is enough for a shipment, a migration and upkeep at once.
const writerConns = 8

// Store is callfold's database in ClickHouse. It is safe for concurrent use.
type Store struct {
	// Limits may be changed before the store is first used.
	Limits Limits

	options *clickhouse.Options
	layout  layout
	// conn writes and manages, and reader runs tenants' queries, so that they never hold up a shipment.
	conn, reader clickhouse.Conn
	// slots holds a semaphore for each tenant that has run a query.
	slots sync.Map
}

// Open prepares a store on the database that a clickhouse://, http:// or https:// URL names. It does
// not connect, so a server can start while ClickHouse is down.
func Open(address string) (*Store, error) {
	options, err := clickhouse.ParseDSN(address)
	if err != nil {
		if bad, ok := errors.AsType[*url.Error](err); ok {
			err = bad.Err // the whole error repeats the URL, password included
		}
		return nil, fmt.Errorf("read the ClickHouse URL: %w", err)
	}
	if options.Auth.Database == "" {
		options.Auth.Database = "default"
	}
	s := &Store{Limits: DefaultLimits(), options: options}
	if s.layout, err = readLayout(address, options); err != nil {
		return nil, err
	}
	if s.conn, err = pool(*options, writerConns); err != nil {
		return nil, err
	}
	if s.reader, err = pool(*options, readerConns); err != nil {
		return nil, errors.Join(err, s.conn.Close())
	}
	return s, nil
}

func pool(options clickhouse.Options, size int) (clickhouse.Conn, error) {
	options.MaxOpenConns, options.MaxIdleConns = size, size
	conn, err := clickhouse.Open(&options)
	if err != nil {
		return nil, fmt.Errorf("open ClickHouse: %w", err)
	}
	return conn, nil
}

// Ping reports whether ClickHouse answers.
func (s *Store) Ping(ctx context.Context) error { return failure("ping ClickHouse", s.conn.Ping(ctx)) }

// Close drops the connections.
func (s *Store) Close() {
	// Nothing is buffered, so there is nothing to lose.
	_, _ = s.conn.Close(), s.reader.Close()
}

// failure says what was being done. An error that ClickHouse did not send means it was out of reach.
func failure(doing string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", doing, err)
	if code(err) != 0 || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return problem.Down("ClickHouse", err)
}

// code returns ClickHouse's number for an error that it sent, or 0.
func code(err error) int32 {
	if e, ok := errors.AsType[*clickhouse.Exception](err); ok {
		return e.Code
	}
	return 0
}
