package importer

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/callfold/callfold/internal/records"
)

// A Query picks rows of a PostgreSQL database: all of Table, or those that SQL returns.
type Query struct{ URL, Table, SQL string }

// beginRead fixes how values are spelled. A scan must start at the table's first row for a resumed
// import to meet the same batches.
const beginRead = `BEGIN READ ONLY; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'postgres';
	SET LOCAL synchronize_seqscans = off; SET LOCAL statement_timeout = 0`

// OpenPostgres streams one snapshot of the rows, in a transaction that can change nothing.
func OpenPostgres(ctx context.Context, q Query, opts Options) (_ *Source, err error) {
	s := &Source{opts: opts, name: q.Table + q.SQL, unit: "row"}
	m, err := newMapper(&s.opts)
	if err != nil {
		return nil, err
	}
	m.numbers.mark = '.'
	if err := records.CheckURL(q.URL); err != nil {
		return nil, fmt.Errorf("reading the source's URL: %w", err)
	}
	conn, err := pgx.Connect(ctx, q.URL)
	if err != nil {
		return nil, fmt.Errorf("connecting to the source: %w", err)
	}
	s.close = func() { _ = conn.Close(ctx) } // it has written nothing
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if _, err := conn.Exec(ctx, beginRead); err != nil {
		return nil, fmt.Errorf("reading the source: %w", err)
	}
	if q.Table != "" {
		// PostgreSQL resolves and quotes the name, so it means what it does in psql.
		if err := conn.QueryRow(ctx, "SELECT 'TABLE ' || $1::text::regclass", pgx.QueryExecModeExec, q.Table).Scan(&q.SQL); err != nil {
			return nil, fmt.Errorf("finding the table: %w", err)
		}
	}
	t := &postgresTable{result: conn.PgConn().ExecParams(ctx, q.SQL, nil, nil, nil, nil)}
	for _, f := range t.result.FieldDescriptions() {
		t.names = append(t.names, f.Name)
	}
	return s, s.read(t, m)
}

type postgresTable struct {
	result *pgconn.ResultReader
	names  []string
	rows   int
}

func (t *postgresTable) columns() []string { return t.names }

func (t *postgresTable) next() (row, error) {
	if !t.result.NextRow() {
		_, err := t.result.Close()
		if err == nil {
			return row{}, io.EOF
		}
		// Not wrapped: a dropped connection is an EOF too, and must not pass for the end of the rows.
		return row{}, errors.New("reading the source: " + err.Error())
	}
	t.rows++
	r := row{t.rows, make([]string, len(t.names))}
	for i, value := range t.result.Values() {
		r.cells[i] = string(value)
	}
	return r, nil
}
