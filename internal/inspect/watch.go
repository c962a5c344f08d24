package inspect

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// confirmEvery is how often PostgreSQL is told how far the slot has been read, so that it keeps little WAL.
	confirmEvery = time.Second
	// catchUpTime bounds the reading of what was committed before the watch ended.
	catchUpTime = 20 * time.Second
)

// A stream is the changes of one database, through a slot that PostgreSQL drops when the connection ends.
//
// It uses the plug-in test_decoding, since pgoutput needs a publication, which would outlive a killed process.
// It needs a replication connection, since a pooler would keep an ordinary one, and so the slot, alive.
type stream struct {
	conn *pgconn.PgConn
	// read is how far the log has been decoded.
	read pglogrepl.LSN
}

func openStream(ctx context.Context, config *pgconn.Config) (_ *stream, err error) {
	config = config.Copy()
	config.RuntimeParams["replication"] = "database"
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("opening a replication connection, which needs a role with REPLICATION (on RDS, rds_replication) and no pooler in between: %w", err)
	}
	s := &stream{conn: conn}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	// Making a slot waits for the transactions under way. This has the server notice a client that dies meanwhile.
	// Some platforms refuse it, and there the statement's timeout does so.
	_ = conn.Exec(ctx, "SET client_connection_check_interval = '500ms'").Close()
	// The sender's timeout drops the slot of a client that froze or lost its network.
	err = conn.Exec(ctx, "SET statement_timeout = '1min'; SET wal_sender_timeout = '1min'; SET TimeZone = 'UTC'").Close()
	if err != nil {
		return nil, fmt.Errorf("setting timeouts: %w", err)
	}
	name := "callfold_estimate_" + strings.ToLower(rand.Text())
	// As SQL, since the replication command heeds neither of the first two settings.
	if err := conn.Exec(ctx, "SELECT pg_create_logical_replication_slot('"+name+"', 'test_decoding', true)").Close(); err != nil {
		return nil, fmt.Errorf("making a temporary replication slot, which needs a free slot, the plug-in test_decoding, and open transactions to end within a minute: %w", err)
	}
	err = pglogrepl.StartReplication(ctx, conn, name, 0, pglogrepl.StartReplicationOptions{
		PluginArgs: []string{`"include-xids" 'off'`, `"include-timestamp" 'on'`, `"skip-empty-xacts" 'on'`},
	})
	if err != nil {
		return nil, fmt.Errorf("reading the replication slot: %w", err)
	}
	return s, nil
}

func (s *stream) close() {
	ctx, cancel := context.WithTimeout(context.Background(), confirmEvery)
	defer cancel()
	_ = s.conn.Close(ctx) // the socket is closed either way
}

// follow passes on each line of the stream until ctx ends or done returns true, which it asks between batches of lines.
func (s *stream) follow(ctx context.Context, each func(line string) error, done func() bool) error {
	for ctx.Err() == nil && !done() {
		// The reply says how far the server has decoded, which moves even when this database is idle.
		err := pglogrepl.SendStandbyStatusUpdate(ctx, s.conn, pglogrepl.StandbyStatusUpdate{WALWritePosition: s.read, ReplyRequested: true})
		if err == nil {
			err = s.receive(ctx, each, done)
		}
		if err != nil {
			return fmt.Errorf("reading the change stream: %w", err)
		}
	}
	return nil
}

// receive reads for confirmEvery at most.
func (s *stream) receive(ctx context.Context, each func(line string) error, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, confirmEvery)
	defer cancel()
	for !done() {
		message, err := s.conn.ReceiveMessage(ctx)
		if err != nil {
			if ctx.Err() != nil && !s.conn.IsClosed() {
				err = nil
			}
			return err
		}
		switch m := message.(type) {
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return errors.New("the server ended it")
		case *pgproto3.CopyData:
			if err := s.take(m.Data, each); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *stream) take(data []byte, each func(line string) error) error {
	if data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		s.read = max(s.read, keepalive.ServerWALEnd)
		return err
	}
	change, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil {
		return err
	}
	line := string(change.WALData)
	if strings.HasPrefix(line, commitPrefix) {
		s.read = max(s.read, change.WALStart)
	}
	return each(line)
}
