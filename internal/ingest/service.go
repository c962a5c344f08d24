// Package ingest is the write service: it authorizes, cleans and validates reports, hands them to a
// sink, and acknowledges them once the sink has made them durable.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A Sink makes reports durable before it returns nil. Giving it a report twice must change nothing.
type Sink interface {
	Append(context.Context, []call.Report) error
}

// Stats counts the reports that one process has answered for.
type Stats struct {
	Accepted, Rejected atomic.Int64
}

// Service implements callfold.v1.IngestService.
type Service struct {
	Sink Sink
	// Flusher writes the calls at once and returns when they are counted.
	Flusher func(context.Context, []call.Key) error
	Now     func() time.Time
	Stats   Stats
}

// Report takes one batch. A nil report is one that the caller's decoder has already rejected.
func (s *Service) Report(ctx context.Context, req *pb.ReportRequest) (*pb.ReportResponse, error) {
	accepted, res, err := s.accept(ctx, req)
	if err != nil {
		return nil, err
	}
	return s.commit(ctx, req, accepted, res)
}

func (s *Service) accept(ctx context.Context, req *pb.ReportRequest) ([]call.Report, *pb.ReportResponse, error) {
	p, err := auth.Require(ctx, auth.Report)
	if err != nil {
		return nil, nil, err
	}
	now, reports := s.Now(), req.Reports
	if len(reports) > call.MaxBatchReports {
		return nil, nil, call.ErrBatchTooLong
	}
	res, err := undecoded(req)
	if err != nil {
		return nil, nil, err
	}
	accepted := make([]call.Report, 0, len(reports))
	for i, m := range reports {
		if m == nil {
			continue
		}
		r, rejection := acceptFor(p, m, now)
		if rejection != nil {
			rejection.Index = new(uint32(i))
			res.Rejected = append(res.Rejected, rejection)
		} else {
			accepted = append(accepted, r)
		}
	}
	slices.SortFunc(res.Rejected, func(a, b *pb.Rejection) int { return cmp.Compare(a.GetIndex(), b.GetIndex()) })
	s.Stats.Rejected.Add(int64(len(reports) - len(accepted)))
	return accepted, res, nil
}

func acceptFor(p *auth.Principal, m *pb.Report, now time.Time) (call.Report, *pb.Rejection) {
	tenant, err := p.Within(m.Tenant)
	if err != nil {
		return call.Report{}, &pb.Rejection{Field: "tenant", Message: err.Error()}
	}
	r, rejection := call.Accept(tenant, m, now)
	if tenant == "" && rejection.GetField() == "tenant" {
		rejection.Message = "is required with a platform key"
	}
	return r, rejection
}

func (s *Service) commit(ctx context.Context, req *pb.ReportRequest, accepted []call.Report, res *pb.ReportResponse) (*pb.ReportResponse, error) {
	stored := len(accepted)
	if stored > 0 {
		err := s.Sink.Append(ctx, accepted)
		if held, ok := errors.AsType[*HeldBack](err); ok && req.AllowDeferral {
			stored -= listDeferred(req, accepted, held, res)
		} else if err != nil {
			return nil, err
		}
	}
	s.Stats.Accepted.Add(int64(stored))
	res.Accepted = new(uint32(stored))
	return res, nil
}

// listDeferred names in res the reports that were held back, by their places in req, and counts them.
func listDeferred(req *pb.ReportRequest, accepted []call.Report, held *HeldBack, res *pb.ReportResponse) (count int) {
	rejected := make(map[uint32]bool, len(res.Rejected))
	for _, r := range res.Rejected {
		rejected[r.GetIndex()] = true
	}
	byTenant, place := map[string]*pb.Deferral{}, uint32(0)
	for i := range accepted {
		for req.Reports[place] == nil || rejected[place] {
			place++
		}
		if tenant := accepted[i].Key.Tenant; held.Reports[i] {
			if byTenant[tenant] == nil {
				why := held.Why[tenant]
				byTenant[tenant] = &pb.Deferral{Tenant: tenant, Message: why.Message, RetrySeconds: why.RetryAfter.Seconds()}
				res.Deferred = append(res.Deferred, byTenant[tenant])
			}
			byTenant[tenant].Indexes = append(byTenant[tenant].Indexes, place)
			count++
		}
		place++
	}
	return count
}

// What one stream may have waiting for the sink. Past either it is not read, which slows its sender down
// long before the queue that all share is full.
const streamWindow, streamBytes = 256, 8 << 20

type answer struct {
	res *pb.ReportResponse
	err error
	// size is how much of the stream's room the batch holds until it is answered.
	size int64
}

// StreamReports answers each batch in order, and reads on while earlier ones are made durable.
func (s *Service) StreamReports(stream pb.IngestService_StreamReportsServer) error {
	ctx := stream.Context()
	if _, err := auth.Require(ctx, auth.Report); err != nil {
		return err
	}
	answers, room := make(chan chan answer, streamWindow-1), semaphore.NewWeighted(streamBytes)
	go s.receive(stream, answers, room)
	for {
		var next chan answer
		// What is in flight is answered first, also when the server is stopping.
		select {
		case next = <-answers:
		default:
			select {
			case next = <-answers:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		a := <-next
		if errors.Is(a.err, io.EOF) && a.res != nil {
			return nil
		} else if a.err != nil {
			return a.err
		}
		if err := stream.Send(a.res); err != nil {
			return err
		}
		room.Release(a.size)
	}
}

// receive queues an answer for each batch. The last has an error: io.EOF, with a response, if the client has finished.
func (s *Service) receive(stream pb.IngestService_StreamReportsServer, answers chan<- chan answer, room *semaphore.Weighted) {
	ctx := stream.Context()
	for ctx.Err() == nil {
		req, err := stream.Recv()
		next := make(chan answer, 1)
		select {
		case answers <- next:
		case <-ctx.Done():
			return
		}
		if err != nil {
			next <- answer{res: new(pb.ReportResponse), err: err}
			return
		}
		accepted, res, err := s.accept(ctx, req)
		if err != nil {
			next <- answer{err: err}
			return
		}
		size := int64(weightOf(accepted))
		if len(res.Rejected) > 0 {
			size += int64(req.SizeVT() + reportWeight*len(res.Rejected))
		}
		size = min(size, streamBytes)
		if room.Acquire(ctx, size) != nil {
			next <- answer{err: context.Cause(ctx)}
			return
		}
		go func() {
			res, err := s.commit(context.WithoutCancel(ctx), req, accepted, res)
			next <- answer{res, err, size}
		}()
	}
}

// Flush writes the named calls at once, and returns when they are counted.
func (s *Service) Flush(ctx context.Context, req *pb.FlushRequest) (*pb.FlushResponse, error) {
	p, err := auth.Require(ctx, auth.Report)
	if err != nil {
		return nil, err
	}
	keys, err := p.Keys(req.Calls, call.MaxBatchReports)
	if err != nil {
		return nil, err
	}
	for i := range keys {
		keys[i].Attempt = max(keys[i].Attempt, 1)
	}
	if err := s.Flusher(ctx, keys); err != nil {
		return nil, err
	}
	return new(pb.FlushResponse), nil
}
