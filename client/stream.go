package client

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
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
			s.refuseOldest(status.Convert(err).Message())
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

// A verdict is what became of one report. The zero verdict is that it is durable.
type verdict struct {
	rejected *pb.Rejection
	deferred bool
}

var errMisfit = status.Error(codes.Internal, "the server's answer does not account for the reports sent")

// oldest returns the batch that the next answer is for, or nil.
func (s *stream) oldest() *batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inFlight == 0 {
		return nil
	}
	return s.batches[0]
}

// take applies an answer to the oldest batch.
func (s *stream) take(response *pb.ReportResponse) error {
	b := s.oldest()
	if b == nil {
		return errMisfit
	}
	verdicts, durable, fits := make([]verdict, len(b.reports)), len(b.reports), true
	judge := func(i uint32, v verdict) {
		if fits = fits && int(i) < len(verdicts) && verdicts[i] == (verdict{}); fits {
			verdicts[i] = v
			durable--
		}
	}
	for _, r := range response.Rejected {
		judge(r.GetIndex(), verdict{rejected: r})
	}
	for _, deferral := range response.Deferred {
		for _, i := range deferral.Indexes {
			judge(i, verdict{deferred: true})
		}
	}
	if !fits || durable != int(response.GetAccepted()) {
		return errMisfit
	}
	s.settle(b, verdicts, response.Deferred)
	return nil
}

func (s *stream) refuseOldest(why string) {
	b := s.oldest()
	s.settle(b, slices.Repeat([]verdict{{rejected: &pb.Rejection{Field: "reports", Message: why}}}, len(b.reports)), nil)
}

// settle tells the caller what became of the oldest batch, and then frees it, so that Flush
// returns after the callbacks.
func (s *stream) settle(b *batch, verdicts []verdict, deferred []*pb.Deferral) {
	var unclaimed []error
	for i, r := range b.reports {
		var err error
		if why := verdicts[i].rejected; why != nil {
			err = b.rejectedError(r, why)
		}
		switch {
		case verdicts[i].deferred:
		case r.done != nil:
			r.done(err)
		case err != nil:
			s.config.OnError(err)
			unclaimed = append(unclaimed, err)
		}
	}
	for _, refusal := range s.free(b, verdicts, deferred, unclaimed) {
		s.config.OnError(refusal)
	}
}

// free takes the oldest batch out of the buffer, but for its deferred reports, and returns the refusals that are news.
func (s *stream) free(b *batch, verdicts []verdict, deferred []*pb.Deferral, unclaimed []error) (refusals []*RetryError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, err := range unclaimed {
		s.rejected.add(err)
	}
	s.batches[0] = nil
	s.batches = s.batches[1:]
	s.buffered -= len(b.wire)
	if b.from != nil {
		s.held -= len(b.wire)
		b.from.busy = false
	}
	for _, deferral := range deferred {
		if refusal := s.keep(b, deferral); refusal != nil {
			refusals = append(refusals, refusal)
		}
	}
	if b.from != nil {
		s.resume(b.from, 0)
	}
	for i, r := range b.reports {
		if verdicts[i].deferred {
			continue
		}
		s.settled++
		for f := range s.flushes {
			if r.serial < f.before {
				f.left--
			}
		}
	}
	s.failure, s.answered = nil, true
	if s.inFlight--; s.inFlight > 0 {
		s.watchdog.Reset(ackTimeout)
	} else {
		s.watchdog.Stop()
	}
	s.broadcast()
	s.wakeSender()
	return refusals
}
