package loadtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/loadtest/workload"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// Throughput sends the calls as fast as each path takes them. The clock stops when all are stored and counted.
func (t *Trial) Throughput(ctx context.Context, calls int) (*Comparison, error) {
	if err := t.validate(calls); err != nil {
		return nil, err
	}
	g, err := t.generator(calls, t.Traffic.CallsPerSecond)
	if err != nil {
		return nil, err
	}
	reports, err := t.record(ctx, g.Stream(calls), t.cut(nil))
	if err != nil {
		return nil, err
	}
	defer reports.close()
	sent := firstCalls(g, calls)
	result := t.comparison("throughput", calls, reports)
	result.Runs, err = t.eachSite(ctx, func(s *site) (*PathRun, error) {
		return s.sendAll(ctx, &player{tape: reports, pace: flatOut, unary: t.Unary}, sent, false)
	})
	return result, err
}

// cdcTick is how often a run of CDC sends what has gathered.
const cdcTick = 10 * time.Millisecond

// CDC sends the calls at their own pace, speed times faster, and counts what each path makes PostgreSQL emit.
// callfold's timers are scaled alike. The baselines have none, so they get the same messages without the waits between.
func (t *Trial) CDC(ctx context.Context, calls int, speed float64) (*Comparison, error) {
	if !(speed >= 1 && speed <= MaxSpeed) {
		return nil, fmt.Errorf("the speed must be from 1 to %d", MaxSpeed)
	}
	if err := t.validate(calls); err != nil {
		return nil, err
	}
	return t.cdc(ctx, calls, speed)
}

func (t *Trial) cdc(ctx context.Context, calls int, speed float64) (*Comparison, error) {
	scaled := *t
	for _, timer := range scaled.Policy.Timers() {
		*timer.Value = max(time.Duration(float64(*timer.Value)/speed), time.Millisecond)
	}
	// Fewer calls to a simulated second keep the real rate what it would be in real time.
	g, err := t.generator(calls, t.Traffic.CallsPerSecond/speed)
	if err != nil {
		return nil, err
	}
	reports, err := t.record(ctx, g.Stream(calls), t.cut(everyTick(g.Spec().Start, speed, cdcTick)))
	if err != nil {
		return nil, err
	}
	defer reports.close()
	sent := firstCalls(g, calls)
	result := t.comparison("cdc", calls, reports)
	result.Speed = speed
	result.Runs, err = scaled.eachSite(ctx, func(s *site) (*PathRun, error) {
		p := &player{tape: reports, pace: oneByOne, unary: t.Unary}
		if s.path == Callfold {
			p.pace = onTime
		}
		return s.sendAll(ctx, p, sent, true)
	})
	return result, err
}

func (t *Trial) cut(due func(workload.Send) time.Duration) cut {
	if t.Unary {
		return cut{t.Senders, 1, due}
	}
	return cut{t.Senders, t.Batch, due}
}

// sendAll measures a tape that holds the whole of each call, and checks the calls.
func (s *site) sendAll(ctx context.Context, p *player, sent *roster, allTables bool) (*PathRun, error) {
	run, err := s.measure(ctx, p, allTables, func(ctx context.Context) error {
		if err := s.play(ctx, string(s.path), p); err != nil {
			return err
		}
		return s.awaitCounted(ctx, p.conn, sent)
	})
	if err != nil {
		return nil, err
	}
	return run, s.check(ctx, sent, run)
}

// awaitCounted returns when the calls are stored and counted. A baseline has stored whatever it has acknowledged.
func (s *site) awaitCounted(ctx context.Context, conn grpc.ClientConnInterface, sent *roster) error {
	if s.path != Callfold {
		return nil
	}
	service := pb.NewIngestServiceClient(conn)
	// First the writes that are due, so that naming the calls hurries only those with late reports.
	if _, err := service.Flush(ctx, new(pb.FlushRequest)); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(call.Shards)
	for refs := range slices.Chunk(sent.refs, call.MaxBatchReports) {
		group.Go(func() error {
			_, err := service.Flush(ctx, &pb.FlushRequest{Calls: refs})
			return err
		})
	}
	return group.Wait()
}

// measure starts the path's server, points the player at it, and returns what the timed work cost.
func (s *site) measure(ctx context.Context, p *player, allTables bool, timed func(context.Context) error) (*PathRun, error) {
	run := new(PathRun)
	clocked := func(ctx context.Context) error {
		p.began = time.Now()
		err := timed(ctx)
		run.Seconds = time.Since(p.began).Seconds()
		run.ReportsPerSecond = float64(p.reports) / run.Seconds
		return err
	}
	err := s.serve(s.path, true, func(conn grpc.ClientConnInterface, pid int) error {
		if p.conn = conn; s.Target != nil {
			return clocked(ctx)
		}
		return s.countChanges(ctx, run, allTables, func(ctx context.Context) error {
			before := s.cpuSince(CPU{}, pid)
			err := clocked(ctx)
			run.CPUSeconds, run.ServerPeakBytes = new(s.cpuSince(before, pid)), peakMemory(pid)
			return err
		})
	})
	run.AckP50MS, run.AckP99MS = spreadMS(p.reportWaits())
	return run, err
}

// countChanges runs work while reading the change stream, and notes that and the WAL in run.
func (s *site) countChanges(ctx context.Context, run *PathRun, allTables bool, work func(context.Context) error) (err error) {
	publications := []string{"callfold"}
	if allTables {
		publications = append(publications, "all_tables")
		if _, err := s.postgres.Exec(ctx, "CREATE PUBLICATION all_tables FOR ALL TABLES WITH (publish_via_partition_root = true)"); err != nil {
			return err
		}
	}
	// Every path begins just after a checkpoint, so that each pays alike for full pages in the WAL.
	if _, err := s.postgres.Exec(ctx, "CHECKPOINT"); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	readers := make([]*changeReader, len(publications))
	for i, publication := range publications {
		if readers[i], err = openChanges(ctx, s.stores.PostgresURL, publication); err != nil {
			return err
		}
		group.Go(func() error { return readers[i].read(ctx) })
	}
	group.Go(func() error {
		before, err := walPosition(ctx, s.postgres)
		if err != nil {
			return err
		}
		if err := work(ctx); err != nil {
			return err
		}
		after, err := walPosition(ctx, s.postgres)
		run.WALBytes = after - before
		_, markErr := s.postgres.Exec(ctx, endMarkSQL)
		return errors.Join(err, markErr)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	run.RowChanges, run.CDCBytes = readers[0].rows, readers[0].bytes
	if allTables {
		run.AllRowChanges, run.AllCDCBytes = readers[1].rows, readers[1].bytes
	}
	return nil
}

func walPosition(ctx context.Context, conn *pgx.Conn) (bytes int64, err error) {
	err = conn.QueryRow(ctx, "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint").Scan(&bytes)
	return bytes, err
}
