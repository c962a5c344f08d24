// Package reportjson decodes reports from JSON, for REST, `callfold send` and Kafka alike.
//
// It reads the protobuf JSON mapping, and differs from protojson where one fault would cost more
// than it should: a bad report is rejected alone and with its field named, broken text is repaired
// to U+FFFD, and large integers in agent_config keep their digits.
package reportjson

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	whitespace = " \t\r\n"
	bom        = "\ufeff"
)

var transcoders = sync.Pool{New: func() any { return new(transcoder) }}

// Decode reads one report. A rejection names the field and the cause, and has no Index.
// The report does not refer to data.
func Decode(data []byte) (*pb.Report, *pb.Rejection) {
	t := transcoders.Get().(*transcoder)
	defer transcoders.Put(t)
	return t.report(bytes.TrimPrefix(data, []byte(bom)))
}

// DecodeBatch reads a ReportRequest. Where a report is rejected, its place in reports is nil.
// It fails, with a problem.Invalid, only if the envelope is broken or holds too many reports.
func DecodeBatch(body []byte) (req *pb.ReportRequest, rejected []*pb.Rejection, err error) {
	req = new(pb.ReportRequest)
	items, err := split(bytes.TrimPrefix(body, []byte(bom)), req)
	if err != nil {
		return nil, nil, problem.New(problem.Invalid, `%v; the body must be {"reports": [...]}, with at most %d reports`, err, call.MaxBatchReports)
	}
	t := transcoders.Get().(*transcoder)
	defer transcoders.Put(t)
	reports := make([]*pb.Report, len(items))
	entries := 0
	for i, item := range items {
		var rejection *pb.Rejection
		if reports[i], rejection = t.report(item); rejection != nil {
			rejection.Index = new(uint32(i))
			rejected = append(rejected, rejection)
		} else if entries += countEntries(reports[i]); entries > call.MaxBatchItems {
			return nil, nil, problem.New(problem.Invalid, "the request holds more than %d turns, events, labels and other entries; send several", call.MaxBatchItems)
		}
	}
	req.Reports = reports
	return req, rejected, nil
}

// split returns the text of each report in a batch, and reads the batch's other fields into req.
func split(body []byte, req *pb.ReportRequest) ([][]byte, error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(body))
	open, err := dec.ReadToken()
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the body is empty")
	}
	if err != nil || open.Kind() != '{' {
		return nil, errors.New("the body is not a JSON object")
	}
	if found, err := readOptions(dec, req); err != nil || !found {
		return nil, err
	}
	list, err := dec.ReadToken()
	if err != nil || (list.Kind() != '[' && list.Kind() != 'n') {
		return nil, errors.New("reports is not a list")
	}
	var items [][]byte
	rest := body[dec.InputOffset():]
	if list.Kind() == '[' {
		if items, rest, err = splitList(rest); err != nil {
			return nil, err
		}
	}
	if rest = bytes.Trim(rest, whitespace); string(rest) == "}" {
		return items, nil
	}
	// What follows the list is read as the rest of an object, in which reports may not come again.
	dec = jsontext.NewDecoder(io.MultiReader(strings.NewReader(`{"reports":[]`), bytes.NewReader(rest)))
	for range 4 {
		_, _ = dec.ReadToken() // those of the text above
	}
	_, err = readOptions(dec, req)
	return items, err
}

// readOptions reads a batch's members up to the name "reports", which it reports having found, or to the end of the body.
func readOptions(dec *jsontext.Decoder, req *pb.ReportRequest) (found bool, err error) {
	for {
		name, err := dec.ReadToken()
		if err != nil {
			return false, syntaxFault(err)
		}
		if name.Kind() == '}' {
			if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
				return false, errors.New("there is more text after the closing }")
			}
			return false, nil
		}
		switch name.String() {
		case "reports":
			return true, nil
		case "allow_deferral", "allowDeferral":
			value, err := dec.ReadToken()
			if kind := value.Kind(); err != nil || (kind != 't' && kind != 'f' && kind != 'n') {
				return false, errors.New("allow_deferral must be true or false")
			}
			req.AllowDeferral = value.Kind() == 't'
		default:
			return false, faultf("unknown field %.64q", name.String())
		}
	}
}

// splitList cuts the text after a [ at its commas, and returns what follows the ]. It follows only
// quotes and brackets. A JSON parser would give up on the whole list for one report's NaN or depth.
func splitList(text []byte) (items [][]byte, rest []byte, err error) {
	if rest, empty := bytes.CutPrefix(bytes.TrimLeft(text, whitespace), []byte("]")); empty {
		return nil, rest, nil
	}
	start, depth := 0, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']', ',':
			if depth > 0 {
				if c != ',' {
					depth--
				}
				continue
			}
			item := bytes.TrimLeft(text[start:i], whitespace)
			if c == '}' || len(item) == 0 {
				return nil, nil, faultf("unexpected %c at report %d", c, len(items))
			}
			if len(items) == call.MaxBatchReports {
				return nil, nil, errors.New("too many reports")
			}
			items, start = append(items, item), i+1
			if c == ']' {
				return items, text[start:], nil
			}
		}
	}
	return nil, nil, faultf("the body is cut short, or has an unclosed quote or bracket, at report %d", len(items))
}

func countEntries(r *pb.Report) int {
	n := len(r.Turns) + len(r.Events) + len(r.Labels) + len(r.Numbers) + len(r.Costs) + len(r.Clear)
	for _, v := range r.AgentConfig.GetFields() {
		n += countValues(v)
	}
	return n
}

func countValues(v *structpb.Value) int {
	n := 1
	for _, item := range v.GetListValue().GetValues() {
		n += countValues(item)
	}
	for _, field := range v.GetStructValue().GetFields() {
		n += countValues(field)
	}
	return n
}
