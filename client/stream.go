package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// window is how many batches may await their answers. There is no timer: a batch is whatever
	// came while the window was full.
	window = 4
	// ackTimeout ends a stream on which the server has stopped answering.
	ackTimeout = 30 * time.Second

	minRetryDelay = 100 * time.Millisecond
	maxRetryDelay = 5 * time.Second
)

var errNoAnswer = status.Errorf(codes.DeadlineExceeded, "the server did not answer within %s", ackTimeout)

// run opens a stream whenever there are batches and none is open.
func (c *Client) run(ctx context.Context) {
	defer close(c.stopped)
	backoff := minRetryDelay
	for ctx.Err() == nil {
		if c.idle() {
			select {
			case <-c.wake:
			case <-ctx.Done():
			}
			continue
		}
		s := stream{Client: c}
		err := s.run(ctx)
		if s.answered {
			backoff = minRetryDelay
		}
		switch {
		case ctx.Err() != nil, c.idle():
			continue // nothing was cut off
		case status.Code(err) == codes.InvalidArgument && s.inFlight == 1:
			// The batch as a whole is refused, and would hold up all others for ever.
			s.settle(nil, &pb.Rejection{Field: "reports", Message: status.Convert(err).Message()})
			continue
		}
		failure := &RetryError{Err: err, Delay: retryDelay(err) + backoff/2 + rand.N(backoff/2)}
		backoff = min(2*backoff, maxRetryDelay)
		c.config.OnError(failure)
		c.mu.Lock()
		c.failure = failure
		c.broadcast()
		c.mu.Unlock()
		select {
		case <-time.After(failure.Delay):
		case <-ctx.Done():
		}
	}
}

func (c *Client) idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.batches) == 0
}

// retryDelay is how long the server asked us to stay away.
func retryDelay(err error) time.Duration {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return info.GetRetryDelay().AsDuration()
		}
	}
	return 0
}

// A stream is one StreamReports call. Client.mu guards its fields.
type stream struct {
	*Client
	inFlight int         // how many of the oldest batches it has sent
	answered bool        // until then it sends one batch only, to spare a server that is struggling
	watchdog *time.Timer // runs while a batch is in flight
}

// run sends batches and takes their answers until the stream fails.
func (s *stream) run(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s.watchdog = time.AfterFunc(ackTimeout, func() { cancel(errNoAnswer) })
	defer s.watchdog.Stop()

	rpc, err := pb.NewIngestServiceClient(s.conn).StreamReports(ctx, grpc.ForceCodecV2(batchCodec{}))
	if err != nil {
		return err
	}
	senderDone := make(chan struct{})
	go func() {
		defer close(senderDone)
		s.send(ctx, rpc)
	}()
	for err == nil {
		var response *pb.ReportResponse
		if response, err = rpc.Recv(); err == nil {
			err = s.take(response)
		}
	}
	if errors.Is(err, io.EOF) {
		err = status.Error(codes.Unavailable, "the server ended the stream")
	}
	cancel(err)
	<-senderDone
	return context.Cause(ctx)
}

func (s *stream) send(ctx context.Context, rpc grpc.ClientStream) {
	for {
		if b := s.next(); b != nil {
			if rpc.SendMsg(b) != nil {
				return // Recv gives the reason
			}
			continue
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
	}
}

// next returns the batch to send now, if there is one and the window has room.
func (s *stream) next() *batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inFlight == len(s.batches) || s.inFlight == window || (s.inFlight == 1 && !s.answered) {
		return nil
	}
	if s.inFlight == 0 {
		s.watchdog.Reset(ackTimeout)
	}
	b := s.batches[s.inFlight]
	b.sealed = true
	s.inFlight++
	return b
}

// take applies an answer to the oldest batch.
func (s *stream) take(response *pb.ReportResponse) error {
	s.mu.Lock()
	fits := s.inFlight > 0 && int(response.GetAccepted())+len(response.Rejected) == len(s.batches[0].reports)
	s.mu.Unlock()
	if !fits {
		return status.Error(codes.Internal, "the server's answer does not account for the reports sent")
	}
	rejected := make(map[uint32]*pb.Rejection, len(response.Rejected))
	for _, r := range response.Rejected {
		rejected[r.GetIndex()] = r
	}
	s.settle(rejected, nil)
	return nil
}

// settle tells the caller what became of the oldest batch, and then frees it, so that Flush
// returns after the callbacks. If whole is set, it applies to every report.
func (s *stream) settle(rejected map[uint32]*pb.Rejection, whole *pb.Rejection) {
	s.mu.Lock()
	b := s.batches[0]
	s.mu.Unlock()

	var unclaimed []error
	for i, r := range b.reports {
		var err error
		if why := cmp.Or(whole, rejected[uint32(i)]); why != nil {
			err = b.rejectedError(r, why)
		}
		if r.done != nil {
			r.done(err)
		} else if err != nil {
			s.config.OnError(err)
			unclaimed = append(unclaimed, err)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, err := range unclaimed {
		s.rejected.add(err)
	}
	s.batches[0] = nil
	s.batches = s.batches[1:]
	s.buffered -= len(b.wire)
	s.settled += uint64(len(b.reports))
	s.failure, s.answered = nil, true
	if s.inFlight--; s.inFlight > 0 {
		s.watchdog.Reset(ackTimeout)
	} else {
		s.watchdog.Stop()
	}
	s.broadcast()
	s.wakeSender()
}
