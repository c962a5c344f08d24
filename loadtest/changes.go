package loadtest

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// A changeReader reads a publication through a pgoutput slot, as a CDC tool does.
type changeReader struct {
	conn *pgconn.PgConn
	// rows counts inserts, updates and deletes, and bytes every message that pgoutput sends.
	rows, bytes int64
}

// endMarkSQL puts a message in the change stream, at which readers stop.
const endMarkSQL = "SELECT pg_logical_emit_message(true, 'loadtest', 'end')"

// confirmEvery is how often a reader tells PostgreSQL how far it has read.
const confirmEvery = time.Second

// openChanges returns a reader that will see every change from now on. Its slot goes when its connection is closed.
func openChanges(ctx context.Context, url, publication string) (*changeReader, error) {
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "database"
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	_, err = pglogrepl.CreateReplicationSlot(ctx, conn, publication, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "NOEXPORT_SNAPSHOT"})
	if err == nil {
		err = pglogrepl.StartReplication(ctx, conn, publication, 0, pglogrepl.StartReplicationOptions{
			PluginArgs: []string{"proto_version '1'", "messages 'true'", "publication_names '" + publication + "'"},
		})
	}
	if err != nil {
		conn.Close(ctx)
		return nil, fmt.Errorf("opening a replication slot: %w", err)
	}
	return &changeReader{conn: conn}, nil
}

// read counts changes up to the end mark, and closes the connection.
func (r *changeReader) read(ctx context.Context) error {
	defer r.conn.Close(ctx)
	// Once, since watching the context for each message would cost more than the message.
	defer context.AfterFunc(ctx, func() { r.conn.Conn().Close() })()
	var read pglogrepl.LSN
	for confirmed := time.Now(); ; {
		message, err := r.conn.ReceiveMessage(context.Background())
		if err != nil {
			return fmt.Errorf("reading the change stream: %w", err)
		}
		if refusal, ok := message.(*pgproto3.ErrorResponse); ok {
			return fmt.Errorf("reading the change stream: %w", pgconn.ErrorResponseToPgError(refusal))
		}
		if data, ok := message.(*pgproto3.CopyData); ok && data.Data[0] == pglogrepl.XLogDataByteID {
			change, err := pglogrepl.ParseXLogData(data.Data[1:])
			if err != nil {
				return err
			}
			switch pglogrepl.MessageType(change.WALData[0]) {
			case pglogrepl.MessageTypeMessage:
				return nil
			case pglogrepl.MessageTypeInsert, pglogrepl.MessageTypeUpdate, pglogrepl.MessageTypeDelete:
				r.rows++
			case pglogrepl.MessageTypeCommit:
				read = change.WALStart
			}
			r.bytes += int64(len(change.WALData))
		}
		if time.Since(confirmed) > confirmEvery {
			if err := pglogrepl.SendStandbyStatusUpdate(ctx, r.conn, pglogrepl.StandbyStatusUpdate{WALWritePosition: read}); err != nil {
				return err
			}
			confirmed = time.Now()
		}
	}
}
