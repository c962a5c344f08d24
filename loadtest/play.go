package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A pace says when frames are sent.
type pace int

const (
	// flatOut keeps several frames of each lane in flight.
	flatOut pace = iota
	// onTime sends each frame when it is due, however many are unanswered.
	onTime
	// oneByOne sends each frame when the one before is acknowledged.
	oneByOne
)

const (
	// framesInFlight is how many frames of one stream may be unanswered when sending flat out, or as many
	// small ones as hold reportsInFlight.
	framesInFlight, reportsInFlight = 8, 256
	progressEvery                   = 200 * time.Millisecond
)

// A player sends one tape to one server.
type player struct {
	*tape
	conn  grpc.ClientConnInterface
	pace  pace
	unary bool
	// began is what the frames' due times count from.
	began time.Time

	acked atomic.Int64
	// waits holds, for each lane of a run that is on time, the time from when each frame was due to its ack.
	waits [][]time.Duration
}

// play returns when every report is acknowledged.
func (t *Trial) play(ctx context.Context, stage string, p *player) error {
	p.waits = make([][]time.Duration, len(p.lanes))
	group, ctx := errgroup.WithContext(ctx)
	for lane := range p.lanes {
		group.Go(func() error {
			if p.unary {
				return p.callEach(ctx, lane)
			}
			return p.stream(ctx, lane)
		})
	}
	done := make(chan error)
	go func() { done <- group.Wait() }()
	for tick := time.Tick(progressEvery); ; {
		t.progress(stage, int(p.acked.Load()), p.reports)
		select {
		case <-tick:
		case err := <-done:
			t.progress(stage, int(p.acked.Load()), p.reports)
			return err
		}
	}
}

func (p *player) callEach(ctx context.Context, lane int) error {
	for _, f := range p.lanes[lane] {
		if err := p.awaitDue(ctx, f); err != nil {
			return err
		}
		res := new(pb.ReportResponse)
		if err := p.conn.Invoke(ctx, pb.IngestService_Report_FullMethodName, p.body(f), res, sendEncoded); err != nil {
			return err
		}
		if err := p.acknowledge(lane, f, res); err != nil {
			return err
		}
	}
	return nil
}

func (p *player) stream(ctx context.Context, lane int) error {
	frames := p.lanes[lane]
	group, ctx := errgroup.WithContext(ctx)
	stream, err := p.conn.NewStream(ctx, &pb.IngestService_ServiceDesc.Streams[0], pb.IngestService_StreamReports_FullMethodName, sendEncoded)
	if err != nil {
		return err
	}
	inFlight := make(chan struct{}, map[pace]int{flatOut: max(framesInFlight, reportsInFlight/p.batch), onTime: len(frames), oneByOne: 1}[p.pace])
	group.Go(func() error {
		for _, f := range frames {
			if err := p.awaitDue(ctx, f); err != nil {
				return err
			}
			select {
			case inFlight <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			}
			if err := stream.SendMsg(p.body(f)); errors.Is(err, io.EOF) {
				return nil // the receiver gets the cause
			} else if err != nil {
				return err
			}
		}
		return stream.CloseSend()
	})
	group.Go(func() error {
		for _, f := range frames {
			res := new(pb.ReportResponse)
			if err := stream.RecvMsg(res); err != nil {
				return err
			}
			if err := p.acknowledge(lane, f, res); err != nil {
				return err
			}
			<-inFlight
		}
		return nil
	})
	return group.Wait()
}

func (p *player) awaitDue(ctx context.Context, f frame) error {
	if early := f.due - time.Since(p.began); p.pace == onTime && early > 0 {
		select {
		case <-time.After(early):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (p *player) acknowledge(lane int, f frame, res *pb.ReportResponse) error {
	if len(res.Rejected) > 0 {
		return fmt.Errorf("the server rejected a report: %s: %s", res.Rejected[0].Field, res.Rejected[0].Message)
	}
	if p.pace == onTime {
		// From when it was due, not when it was sent, so that a stall counts against all that it held up.
		p.waits[lane] = append(p.waits[lane], time.Since(p.began)-f.due)
	}
	p.acked.Add(int64(f.reports))
	return nil
}

// reportWaits returns how long each report waited for its ack.
func (p *player) reportWaits() (all []time.Duration) {
	for lane, waits := range p.waits {
		for i, wait := range waits {
			for range p.lanes[lane][i].reports {
				all = append(all, wait)
			}
		}
	}
	return all
}

// spreadMS returns the median and the 99th percentile in milliseconds. It sorts waits.
func spreadMS(waits []time.Duration) (p50, p99 float64) {
	if len(waits) == 0 {
		return 0, 0
	}
	slices.Sort(waits)
	ms := func(percent int) float64 { return float64(waits[len(waits)*percent/100].Microseconds()) / 1000 }
	return ms(50), ms(99)
}

func (t *tape) body(f frame) encoded { return t.data[f.start:f.end] }

// encoded is a message that is already in the wire format.
type encoded []byte

var sendEncoded = grpc.ForceCodecV2(encodedCodec{encoding.GetCodecV2(protocodec.Name)})

type encodedCodec struct{ encoding.CodecV2 }

// Marshal copies, because gRPC may read a cancelled message after its tape has been unmapped.
func (encodedCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.Copy(v.(encoded), mem.DefaultBufferPool())}, nil
}
