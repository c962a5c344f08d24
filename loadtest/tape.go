package loadtest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/loadtest/workload"
)

// A tape is reports encoded ahead of time, so that making them costs a run nothing. The bytes are in a
// mapped file, which lets a tape be larger than memory.
type tape struct {
	data []byte
	// A lane is what one sender sends, in order. All the reports of a call are in one lane.
	lanes [][]frame
	// batch is the most reports in one frame.
	reports, batch int
}

// A frame is one encoded ReportRequest.
type frame struct {
	start, end int
	reports    int
	// due is when a paced run sends it.
	due time.Duration
}

// A cut says how reports are put into frames.
type cut struct {
	lanes, batch int
	// due, if set, gives each report's time in a paced run. Only reports with equal times share a frame.
	due func(workload.Send) time.Duration
}

// everyTick returns a cut's due for a run that starts at from, runs speed times faster, and sends what
// has gathered at each tick.
func everyTick(from time.Time, speed float64, tick time.Duration) func(workload.Send) time.Duration {
	return func(s workload.Send) time.Duration {
		return time.Duration(float64(s.At().Sub(from))/speed).Truncate(tick) + tick
	}
}

// frameBytes ends a frame early, so that one more report still fits a request.
const frameBytes = call.MaxBatchBytes - 2*call.MaxReportBytes

func (t *Trial) record(ctx context.Context, sends iter.Seq[workload.Send], how cut) (_ *tape, err error) {
	t.progress("encoding reports", 0, 0)
	file, err := os.CreateTemp(t.Dir, "tape")
	if err != nil {
		return nil, err
	}
	// The mapping outlives both the descriptor and the name.
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()

	out, size := bufio.NewWriterSize(file, 1<<20), 0
	recorded := &tape{lanes: make([][]frame, how.lanes), batch: how.batch}
	open, bodies := make([]frame, how.lanes), make([][]byte, how.lanes)
	finish := func(lane int) {
		if f := open[lane]; f.reports > 0 {
			f.start, f.end = size, size+len(bodies[lane])
			_, _ = out.Write(bodies[lane]) // Flush reports the error
			recorded.lanes[lane] = append(recorded.lanes[lane], f)
			size, open[lane], bodies[lane] = f.end, frame{}, bodies[lane][:0]
		}
	}
	for s := range sends {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		lane, due := s.Call.Number%how.lanes, time.Duration(0)
		if how.due != nil {
			due = how.due(s)
		}
		if open[lane].reports == how.batch || open[lane].due != due || len(bodies[lane]) > frameBytes {
			finish(lane)
		}
		report, err := s.Report().MarshalVT()
		if err != nil {
			return nil, err
		}
		// A ReportRequest is nothing but its reports, as field 1.
		bodies[lane] = protowire.AppendBytes(protowire.AppendTag(bodies[lane], 1, protowire.BytesType), report)
		open[lane].due = due
		open[lane].reports++
		recorded.reports++
	}
	for lane := range open {
		finish(lane)
	}
	if err := errors.Join(out.Flush(), file.Sync()); err != nil {
		return nil, fmt.Errorf("writing the encoded reports: %w", err)
	}
	if size > 0 {
		recorded.data, err = syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ, syscall.MAP_SHARED)
	}
	return recorded, err
}

func (t *tape) close() {
	if t.data != nil {
		_ = syscall.Munmap(t.data) // it fails only for memory that is not mapped
	}
}
