package gateway

import (
	"fmt"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/ingest"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// codec is the standard protobuf codec, except for batches of reports. The standard one would fail a
// whole batch for one byte of invalid UTF-8, and would decode a batch before its limits are checked.
type codec struct{}

var standardCodec = encoding.GetCodecV2(protocodec.Name)

func (codec) Name() string { return protocodec.Name }

func (codec) Marshal(v any) (mem.BufferSlice, error) { return standardCodec.Marshal(v) }

const (
	// maxNesting is the depth in messages of the deepest valid report: a JSON object takes three.
	maxNesting = 3*call.MaxJSONDepth + 1
	// smallMessage is a size that is safe to decode unseen, whatever it holds.
	smallMessage = 16 << 10

	reportsField, allowDeferralField = 1, 2
)

var (
	errTooManyItems = fmt.Errorf("holds more than %d turns, events, labels and other entries; send several", call.MaxBatchItems)
	errTooDeep      = fmt.Errorf("is nested more than %d deep", call.MaxJSONDepth)
	reportType      = new(pb.Report).ProtoReflect().Descriptor()
)

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	buf := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buf.Free()
	b := buf.ReadOnlyData()
	switch m := v.(type) {
	case *pb.ReportRequest:
		return decodeBatch(b, m)
	case proto.Message:
		if len(b) > smallMessage {
			if err := count(b, m.ProtoReflect().Descriptor(), 0, new(int)); err != nil {
				return fmt.Errorf("the request %w", err)
			}
		}
		return proto.Unmarshal(b, m)
	default:
		return fmt.Errorf("cannot decode a %T", v)
	}
}

// decodeBatch leaves nil in the place of a report that it rejects. It stops at one report more than is
// allowed, which is enough for the service to refuse the batch.
func decodeBatch(b []byte, req *pb.ReportRequest) error {
	var rejected []*pb.Rejection
	// An item takes two bytes at least, so a short request cannot have too many.
	items, large := 0, len(b) > 2*call.MaxBatchItems
	for len(b) > 0 && len(req.Reports) <= call.MaxBatchReports {
		number, body, rest, err := nextField(b)
		if err != nil {
			return refuse(req, "is not valid protobuf")
		}
		if number == allowDeferralField && body == nil && req.UnmarshalVT(b[:len(b)-len(rest)]) != nil {
			return refuse(req, "is not valid protobuf")
		}
		if b = rest; number != reportsField || body == nil {
			continue
		}
		r, rejection := decodeReport(body, large, &items)
		if items > call.MaxBatchItems {
			return refuse(req, errTooManyItems.Error())
		}
		if rejection != nil {
			rejection.Index = new(uint32(len(req.Reports)))
			rejected = append(rejected, rejection)
		}
		req.Reports = append(req.Reports, r)
	}
	if rejected == nil {
		return nil
	}
	return ingest.SetUndecoded(req, rejected)
}

func refuse(req *pb.ReportRequest, why string) error {
	req.Reports = nil
	return ingest.SetUndecoded(req, []*pb.Rejection{{Message: why}})
}

func decodeReport(body []byte, mustCount bool, items *int) (*pb.Report, *pb.Rejection) {
	if len(body) > call.MaxReportBytes {
		return nil, &pb.Rejection{Field: "report", Message: fmt.Sprintf("is %d bytes; the limit is %d", len(body), call.MaxReportBytes)}
	}
	var err error
	if mustCount || len(body) > smallMessage {
		err = count(body, reportType, 0, items)
	}
	r := new(pb.Report)
	switch {
	case err == errTooDeep: //nolint:errorlint // count does not wrap
		return nil, &pb.Rejection{Field: "agent_config", Message: err.Error()}
	case err != nil || r.UnmarshalVT(body) != nil:
		return nil, &pb.Rejection{Field: "report", Message: "is not valid protobuf"}
	}
	return r, nil
}

// nextField splits off one field. Its body is nil unless it is length-delimited.
func nextField(b []byte) (number protowire.Number, body, rest []byte, err error) {
	number, kind, tag := protowire.ConsumeTag(b)
	if tag < 0 {
		return 0, nil, nil, protowire.ParseError(tag)
	}
	var size int
	if kind == protowire.BytesType {
		body, size = protowire.ConsumeBytes(b[tag:])
	} else {
		size = protowire.ConsumeFieldValue(number, kind, b[tag:])
	}
	if size < 0 {
		return 0, nil, nil, protowire.ParseError(size)
	}
	return number, body, b[tag+size:], nil
}

// count adds a message's items to a total without allocating, and stops at the first limit that it passes.
func count(b []byte, message protoreflect.MessageDescriptor, depth int, items *int) error {
	if depth > maxNesting {
		return errTooDeep
	}
	for fields := message.Fields(); len(b) > 0; {
		number, body, rest, err := nextField(b)
		if err != nil {
			return err
		}
		b = rest
		field := fields.ByNumber(number)
		if field == nil || body == nil {
			continue
		}
		nested := field.Message()
		// A map's entry has been counted for its value.
		if (nested != nil || field.IsList()) && !message.IsMapEntry() {
			if *items++; *items > call.MaxBatchItems {
				return errTooManyItems
			}
		}
		if nested != nil {
			if err := count(body, nested, depth+1, items); err != nil {
				return err
			}
		}
	}
	return nil
}
