package gateway

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/ingest"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func wireField(number protowire.Number, body ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(body...))
}

func wireReport(fields ...[]byte) []byte {
	return wireField(reportsField, wireField(1, []byte("call")), slices.Concat(fields...))
}

// wireConfig is an agent_config of objects nested so deep, built from the outside in to stay linear.
func wireConfig(depth int) []byte {
	sizes := make([]int, 3*(depth-1)+1)
	for i := len(sizes) - 2; i >= 0; i-- {
		sizes[i] = 1 + protowire.SizeBytes(sizes[i+1])
	}
	var b []byte
	for i, size := range sizes[1:] {
		b = protowire.AppendVarint(protowire.AppendTag(b, []protowire.Number{1, 2, 5}[i%3], protowire.BytesType), uint64(size))
	}
	return wireField(30, b)
}

// wireCodec sends bytes as they are.
type wireCodec struct{ codec }

func (wireCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

type discardSink struct{}

func (discardSink) Append(context.Context, []call.Report) error { return nil }

var reporter = &auth.Principal{Tenant: "acme", Scopes: auth.Scopes}

func dialBareGateway(t *testing.T) *grpc.ClientConn {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	g, err := New(Options{
		Authenticate: func(context.Context, string) (*auth.Principal, error) { return reporter, nil },
		Ready:        func(context.Context) error { return nil },
	})
	check(err)
	check(g.ServeIngest(&ingest.Service{Sink: discardSink{}, Now: time.Now}))
	grpcListener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	httpListener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	done := make(chan error)
	go func() { done <- g.Run(t.Context(), grpcListener, httpListener) }()
	conn, err := grpc.NewClient(grpcListener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(wireCodec{})))
	check(err)
	t.Cleanup(func() {
		conn.Close()
		check(<-done)
	})
	return conn
}

// It is not parallel, since it reads what the whole process allocates.
func TestInputPastALimitIsRefusedInLittleMemory(t *testing.T) {
	const memoryCap = 256 << 20
	conn, good := dialBareGateway(t), wireReport()
	emptyTurns := wireReport(bytes.Repeat(wireField(27), 340_000))
	padded := wireField(21, bytes.Repeat([]byte("u"), 8000))
	for _, c := range []struct {
		name, method string
		request      []byte
		gzip         bool
		code         codes.Code
		words        string
	}{
		{name: "millions of empty turns", request: bytes.Repeat(emptyTurns, 16), code: codes.InvalidArgument, words: "more than 1000000"},
		{name: "millions of empty reports", request: bytes.Repeat(wireField(reportsField), 8<<20), code: codes.InvalidArgument, words: "at most 10000 reports"},
		{name: "millions of calls to flush", method: "Flush", request: bytes.Repeat(wireField(1), 8<<20), code: codes.Internal, words: "more than 1000000"},
		{name: "gzip of a large request", request: make([]byte, 48<<20), gzip: true, code: codes.ResourceExhausted, words: "16777216"},
		{name: "a cut request", request: good[:len(good)-1], code: codes.InvalidArgument, words: "not valid protobuf"},
		{name: "a very deep config", request: slices.Concat(good, wireReport(wireConfig(80_000))), gzip: true, words: "agent_config is nested more than 64"},
		{name: "a config one too deep", request: slices.Concat(good, wireReport(wireConfig(65))), words: "agent_config is nested more than 64"},
		{name: "a large report", request: slices.Concat(good, wireReport(wireField(29, make([]byte, 8<<20)))), words: "the limit is 1048576"},
		{name: "a cut report", request: slices.Concat(good, wireReport(padded[:100])), words: "report is not valid protobuf"},
		{name: "the deepest config in a large report", request: wireReport(padded, padded, padded, wireConfig(64))},
	} {
		var options []grpc.CallOption
		if c.gzip {
			options = append(options, grpc.UseCompressor("gzip"))
		}
		var before, after runtime.MemStats
		res := new(pb.ReportResponse)
		runtime.ReadMemStats(&before)
		err := conn.Invoke(t.Context(), "/callfold.v1.IngestService/"+cmp.Or(c.method, "Report"), c.request, res, options...)
		runtime.ReadMemStats(&after)
		said := status.Convert(err).Message()
		for _, r := range res.Rejected {
			said += r.Field + " " + r.Message
		}
		if status.Code(err) != c.code || !strings.Contains(said, c.words) || (err == nil && res.GetAccepted() != 1) {
			t.Errorf("%s: got %v, %v; want %v and %q", c.name, res, err, c.code, c.words)
		}
		if used := after.TotalAlloc - before.TotalAlloc + after.StackSys - min(before.StackSys, after.StackSys); used > memoryCap {
			t.Errorf("%s took %d MiB", c.name, used>>20)
		}
	}
}

func FuzzDecodeBatch(f *testing.F) {
	f.Add(slices.Concat(wireReport(wireConfig(3)), wireReport(wireField(27, wireField(3, []byte("\xffhi"))))))
	f.Add(slices.Concat(wireField(2, []byte("unknown")), wireReport(wireField(31, wireField(1, []byte("k")))), []byte{0x0b, 0x0c}))
	service := &ingest.Service{Sink: discardSink{}, Now: time.Now}
	f.Fuzz(func(t *testing.T, wire []byte) {
		got, standard := new(pb.ReportRequest), new(pb.ReportRequest)
		if err := decodeBatch(wire, got); err != nil {
			t.Fatalf("the codec failed, which a client sees as INTERNAL: %v", err)
		}
		_ = count(wire, got.ProtoReflect().Descriptor(), 0, new(int))
		sent := len(got.Reports)
		res, err := service.Report(auth.With(t.Context(), reporter), got)
		if err == nil && int(res.GetAccepted())+len(res.Rejected) != sent {
			t.Fatalf("%d reports gave %v", sent, res)
		}
		if proto.Unmarshal(wire, standard) == nil && len(standard.Reports) <= call.MaxBatchReports && (err != nil || len(standard.Reports) != sent) {
			t.Fatalf("a valid request of %d reports gave %d and %v", len(standard.Reports), sent, err)
		}
	})
}
