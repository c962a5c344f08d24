package faults

import (
	"context"
	"fmt"
	"iter"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/internal/wait"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	senders = 24
	// batchTime is how much traffic goes into one request.
	batchTime      = 20 * time.Millisecond
	requestTimeout = 3 * time.Second
	retryDelay     = 50 * time.Millisecond
)

// send returns once all the reports are acknowledged. It keeps to the rate, catching up after a delay, until hurry says otherwise.
func (r *rig) send(ctx context.Context, reports iter.Seq[*pb.Report], rate int, hurry func() bool) error {
	group, ctx := errgroup.WithContext(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+r.key))
	batches := make(chan []*pb.Report)
	for sender := range senders {
		group.Go(func() error {
			for batch := range batches {
				if err := r.deliver(ctx, batch, &sender); err != nil {
					return err
				}
			}
			return nil
		})
	}
	var batch []*pb.Report
	flush := func() {
		select {
		case batches <- batch:
		case <-ctx.Done():
		}
		batch = nil
	}
	size, next := max(int(float64(rate)*batchTime.Seconds()), 1), time.Now()
	for report := range reports {
		if batch = append(batch, report); len(batch) < size {
			continue
		}
		flush()
		if next = next.Add(time.Duration(size) * time.Second / time.Duration(rate)); hurry() {
			next = time.Now()
		}
		if wait.For(ctx, time.Until(next)) != nil {
			break
		}
	}
	flush()
	close(batches)
	return group.Wait()
}

// deliver sends a batch to one gateway after another until one acknowledges it, and never after that.
func (r *rig) deliver(ctx context.Context, batch []*pb.Report, turn *int) error {
	for deadline := time.Now().Add(patience); ; *turn++ {
		if conn := r.gateways[*turn%len(r.gateways)].conn.Load(); conn != nil {
			tryCtx, cancel := context.WithTimeout(ctx, requestTimeout)
			res, err := pb.NewIngestServiceClient(conn).Report(tryCtx, &pb.ReportRequest{Reports: batch})
			cancel()
			switch status.Code(err) {
			case codes.OK:
				if int(res.GetAccepted()) != len(batch) {
					return fmt.Errorf("valid reports were rejected: %v", res.Rejected)
				}
				r.acked.Add(int64(len(batch)))
				return nil
			case codes.Unavailable, codes.ResourceExhausted, codes.DeadlineExceeded, codes.Canceled:
				r.retries.Add(1)
			default:
				return fmt.Errorf("a gateway gave an error that clients do not retry: %w", err)
			}
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("no gateway took a batch for %s", patience)
		}
		if err := wait.For(ctx, retryDelay); err != nil {
			return err
		}
	}
}
