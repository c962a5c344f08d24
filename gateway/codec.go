package gateway

import (
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// codec is the standard protobuf codec, except for batches of reports. The standard one would fail a
// whole batch for one byte of invalid UTF-8, and would decode a batch before its limits are checked.
type codec struct{}

var standardCodec = encoding.GetCodecV2(protocodec.Name)

func (codec) Name() string { return protocodec.Name }

func (codec) Marshal(v any) (mem.BufferSlice, error) { return standardCodec.Marshal(v) }

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	req, ok := v.(*pb.ReportRequest)
	if !ok {
		return standardCodec.Unmarshal(data, v)
	}
	buf := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buf.Free()
	return decodeBatch(buf.ReadOnlyData(), req)
}

const reportsField = 1

// decodeBatch stops at one report more than is allowed, which is enough for the service to refuse the batch.
func decodeBatch(b []byte, req *pb.ReportRequest) error {
	for len(b) > 0 && len(req.Reports) <= call.MaxBatchReports {
		number, kind, size := protowire.ConsumeField(b)
		if size < 0 {
			return protowire.ParseError(size)
		}
		field := b[:size]
		if b = b[size:]; number != reportsField || kind != protowire.BytesType {
			continue
		}
		_, _, tagSize := protowire.ConsumeTag(field)
		body, _ := protowire.ConsumeBytes(field[tagSize:])
		r := new(pb.Report)
		if len(body) > call.MaxReportBytes {
			// Left undecoded, it has the size that gets it rejected and costs no more than that.
			r.ProtoReflect().SetUnknown(make([]byte, len(body)))
		} else if err := r.UnmarshalVT(body); err != nil {
			return err
		}
		req.Reports = append(req.Reports, r)
	}
	return nil
}
