package mviews

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/callfold/callfold/internal/call"
)

// A Person is someone whom a tenant's facts know by their contact or, if they were on the tenant's side, by their line.
type Person struct {
	Tenant  string
	Contact uint64
	lines   []string
}

// FindPerson returns the person with this number and contact, and their calls. The number is compared here,
// so that it reaches ClickHouse's query log only if the facts hold it already.
func (s *Store) FindPerson(ctx context.Context, tenant, phone string, contact uint64) (*Person, []call.Key, error) {
	p := &Person{Tenant: tenant, Contact: contact}
	var lines []string
	if err := s.conn.QueryRow(ctx, "SELECT groupArray(*) FROM ("+render("list lines", s.layout)+")", tenant).Scan(&lines); err != nil {
		return nil, nil, failure("list lines", err)
	}
	p.lines = slices.DeleteFunc(lines, func(line string) bool { return call.Phone(line) != phone })
	rows, err := s.conn.Query(ctx, render("calls of a person", s.layout), tenant, contact, p.lines)
	if err != nil {
		return nil, nil, failure("find a person's calls", err)
	}
	defer rows.Close()
	var calls []call.Key
	for rows.Next() {
		key := call.Key{Tenant: tenant}
		if err := rows.Scan(&key.ID, &key.Attempt); err != nil {
			return nil, nil, fmt.Errorf("find a person's calls: %w", err)
		}
		calls = append(calls, key)
	}
	return p, calls, failure("find a person's calls", rows.Err())
}

const (
	// eraseCalls keeps a statement with the longest ids within ClickHouse's max_query_size.
	eraseCalls = 400
	// eraseTime lifts the driver's limit on how long it waits for a mutation.
	eraseTime = time.Hour
)

// ErasePerson rewrites every fact of the calls, replaced revisions included, without labels and with the
// pseudonym and its contact in place of the person's. It returns once all replicas have. A repeat changes nothing.
func (s *Store) ErasePerson(ctx context.Context, p *Person, calls []call.Key, pseudonym string, alias uint64) error {
	ctx, cancel := context.WithTimeout(ctx, eraseTime)
	defer cancel()
	ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{"mutations_sync": 2}))
	for chunk := range slices.Chunk(calls, eraseCalls) {
		names := each(chunk, func(k call.Key) string { return fmt.Sprintf("%d %s", k.Attempt, k.ID) })
		err := s.onShards(ctx, func(conn clickhouse.Conn) error {
			return conn.Exec(ctx, render("erase facts", s.layout), p.Contact, alias, p.lines, pseudonym, p.Tenant, names)
		})
		if err != nil {
			return failure("erase facts", err)
		}
	}
	return nil
}
