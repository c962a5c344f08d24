package importer

import (
	"bufio"
	"encoding/csv"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/callfold/callfold/internal/spreadsheet"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// derivedColumns lists the columns of an export that an import works out again.
var derivedColumns = []string{"answered", "revision", "truncated", "agent_config_hash"}

// exportColumns lists every field of a call.
var exportColumns = func() (names []string) {
	fields := (*pb.Call)(nil).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		names = append(names, string(fields.Get(i).Name()))
	}
	return names
}()

// An Exporter writes calls so that an import gives them back: as lines of the API's JSON, or as CSV with
// a column for each of its fields.
type Exporter struct {
	out     *bufio.Writer
	table   *csv.Writer
	objects objectReader
}

// NewExporter starts an export in the format csv or jsonl.
func NewExporter(w io.Writer, format string) *Exporter {
	e := &Exporter{out: bufio.NewWriterSize(w, 64<<10)}
	if format == "csv" {
		e.table = csv.NewWriter(e.out)
		_ = e.table.Write(exportColumns) // the buffer keeps an error for Flush
	}
	return e
}

// Write adds a call.
func (e *Exporter) Write(c *pb.Call) error {
	line, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(c)
	if err != nil {
		return err
	}
	if len(c.Timeline) == 0 {
		// An import infers a timeline for a row that has none.
		line = append(line[:len(line)-1], `,"timeline":[]}`...)
	}
	if err := (*jsontext.Value)(&line).Compact(); err != nil {
		return err
	}
	if e.table == nil {
		_, err = e.out.Write(append(line, '\n'))
		return err
	}
	cells := make([]string, len(exportColumns))
	if err := e.objects.members(string(line), func(name, cell string) { cells[slices.Index(exportColumns, name)] = spreadsheet.Guard(cell) }); err != nil {
		return err
	}
	return e.table.Write(cells)
}

// Flush writes out what is buffered.
func (e *Exporter) Flush() error {
	if e.table != nil {
		e.table.Flush()
	}
	return e.out.Flush()
}
