package client

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// A batch is full at either size. Both are far under the server's limits, so that a retry is
	// cheap and the server works on one batch while the next is on its way.
	batchReports = 1000
	batchBytes   = 1 << 20

	maxReportBytes = 1 << 20
	reportsField   = 1 // of ReportRequest
)

// allowDeferral ends every ReportRequest.
var allowDeferral, _ = (&pb.ReportRequest{AllowDeferral: true}).MarshalVT()

// A batch is a ReportRequest, encoded as its reports arrive.
type batch struct {
	wire    []byte
	reports []span
	// sealed is set when it is first sent. From then on gRPC may read wire at any time.
	sealed bool
	// from is set if its reports were held back before.
	from *hold
}

// A span is where one report lies in its batch.
type span struct {
	start, end int
	serial     uint64 // how many reports the client had taken before it
	done       func(error)
}

// An entry is a report and what the client adds to it. Protobuf merges messages that follow one
// another, so the caller's report is never changed or copied.
type entry struct {
	report, added  *pb.Report
	tenant         string
	ownSize, total int
}

func (c *Client) prepare(report *pb.Report) (entry, error) {
	if report.GetCallId() == "" {
		return entry{}, &RejectedError{Report: report, Field: "call_id", Message: "is required"}
	}
	e := entry{report: report, tenant: cmp.Or(report.Tenant, c.config.Tenant), ownSize: report.SizeVT()}
	if noTenant := report.Tenant == "" && c.config.Tenant != ""; noTenant || report.At == nil {
		e.added = new(pb.Report)
		if noTenant {
			e.added.Tenant = c.config.Tenant
		}
		if report.At == nil {
			e.added.At = timestamppb.New(c.stamp())
		}
	}
	if e.total = e.ownSize + e.added.SizeVT(); e.total > maxReportBytes {
		return entry{}, &RejectedError{Report: report, Field: "report", Message: "is larger than the limit of 1 MiB"}
	}
	return e, nil
}

// stamp returns the time, but never the same microsecond twice: of two reports made one after the
// other, the second must win the fold.
func (c *Client) stamp() time.Time {
	for {
		last := c.lastStamp.Load()
		if next := max(time.Now().UnixMicro(), last+1); c.lastStamp.CompareAndSwap(last, next) {
			return time.UnixMicro(next)
		}
	}
}

// enqueue adds an entry to the open batch. With ErrBufferFull it returns what to wait on.
func (c *Client) enqueue(e entry, done func(error)) (changed <-chan struct{}, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	size := protowire.SizeTag(reportsField) + protowire.SizeBytes(e.total)
	switch {
	case c.closed:
		return nil, ErrClosed
	case !c.hasRoom(e, size):
		return c.changed, ErrBufferFull
	}
	openBatch(&c.batches).add(e, span{serial: c.taken, done: done})
	c.buffered += size
	c.taken++
	c.wakeSender()
	return nil, nil
}

// openBatch returns the last of the batches, after adding one if that is full or sent.
func openBatch(batches *[]*batch) *batch {
	if n := len(*batches); n > 0 {
		if b := (*batches)[n-1]; !b.sealed && len(b.reports) < batchReports && len(b.wire) < batchBytes {
			return b
		}
	}
	b := new(batch)
	*batches = append(*batches, b)
	return b
}

// add encodes with the generated marshaler, which never fails and, unlike proto.Marshal, lets
// invalid UTF-8 through for the server to repair.
func (b *batch) add(e entry, r span) {
	room := b.extend(e.total, r)
	_, _ = e.report.MarshalToSizedBufferVT(room[:e.ownSize])
	_, _ = e.added.MarshalToSizedBufferVT(room[e.ownSize:])
}

// addEncoded returns by how much the batch grew.
func (b *batch) addEncoded(report []byte, r span) int {
	before := len(b.wire)
	copy(b.extend(len(report), r), report)
	return len(b.wire) - before
}

// extend adds a report of this size, and returns the place for its bytes.
func (b *batch) extend(size int, r span) []byte {
	b.wire = protowire.AppendVarint(protowire.AppendTag(b.wire, reportsField, protowire.BytesType), uint64(size))
	r.start, r.end = len(b.wire), len(b.wire)+size
	b.wire, b.reports = slices.Grow(b.wire, size)[:r.end], append(b.reports, r)
	return b.wire[r.start:]
}

func (b *batch) rejectedError(r span, why *pb.Rejection) error {
	report := new(pb.Report)
	_ = report.UnmarshalVT(b.wire[r.start:r.end]) // add wrote it
	return &RejectedError{Report: report, Field: why.Field, Message: why.Message}
}

// batchCodec hands gRPC a batch's bytes as they are.
type batchCodec struct{}

func (batchCodec) Name() string { return "proto" }

func (batchCodec) Marshal(v any) (mem.BufferSlice, error) {
	b, ok := v.(*batch)
	if !ok {
		return nil, fmt.Errorf("cannot send a %T", v)
	}
	return mem.BufferSlice{mem.SliceBuffer(b.wire), mem.SliceBuffer(allowDeferral)}, nil
}

func (batchCodec) Unmarshal(data mem.BufferSlice, v any) error {
	response, ok := v.(*pb.ReportResponse)
	if !ok {
		return fmt.Errorf("cannot receive a %T", v)
	}
	return response.UnmarshalVT(data.Materialize())
}
