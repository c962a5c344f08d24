package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/callfold/callfold/client"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/formats"
	"github.com/callfold/callfold/internal/providers"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// sendBufferBytes keeps the client's batches full, and memory flat.
	sendBufferBytes = 4 << 20
	// sendPatience outlasts a restart of the server or of Redis.
	sendPatience = time.Minute
)

// A fileSender sends the lines of one file, and keeps the tally.
type fileSender struct {
	decode formats.Decoder
	tenant string
	log    io.Writer
	abort  context.CancelCauseFunc

	mu           sync.Mutex
	calls        *sentCalls // nil without --wait
	accepted     int        // reports
	badLines     int
	ignoredLines int
	lastAnswered int          // the last line of which the server has answered for every report
	open         map[int]bool // the lines that still await an answer; a tenant's limit can keep early ones here
	failingSince time.Time
	lastFailure  string
}

// A sentLine is a line with reports on their way.
type sentLine struct {
	number     int
	unanswered int
	bad        bool
}

// send returns once the server has answered for every line, or when ctx ends, even if in is a quiet pipe.
func (s *fileSender) send(ctx context.Context, c *client.Client, in io.Reader) error {
	read := make(chan error, 1)
	go func() { read <- s.read(ctx, c, newLineReader(in)) }()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case err := <-read:
		// What came before a read error is still sent.
		if flushErr := c.Flush(ctx); flushErr != nil {
			return cmp.Or(context.Cause(ctx), flushErr)
		}
		return err
	}
}

func (s *fileSender) read(ctx context.Context, c *client.Client, lines *lineReader) error {
	for first := true; ; first = false {
		payload, err := lines.next()
		var reports []*pb.Report
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case first && spansLines(payload):
			return errLayout
		case err == nil:
			if reports, err = s.decode(payload); err != nil && bytes.Contains(payload, []byte("}\r{")) {
				err = errors.New("holds several payloads that end in CR alone; end lines in LF or CRLF")
			}
		case !errors.Is(err, errLineTooLong):
			return err
		}
		line := &sentLine{number: lines.number, unanswered: len(reports)}
		if len(reports) == 0 {
			s.skipped(line, err)
			continue
		}
		s.mu.Lock()
		s.open[line.number] = true
		s.mu.Unlock()
		for _, report := range reports {
			key := call.Key{Tenant: cmp.Or(report.Tenant, s.tenant), ID: report.CallId, Attempt: max(report.Attempt, 1)}
			err := c.Send(ctx, report, func(err error) { s.answered(line, key, err) })
			if _, rejected := errors.AsType[*client.RejectedError](err); rejected {
				s.skipped(line, err)
			} else if err != nil {
				return err
			}
		}
	}
}

// skipped counts a line, or one report of it, that never went to the server.
func (s *fileSender) skipped(line *sentLine, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.countAnswer(line); err == nil {
		s.ignoredLines++
	} else {
		s.complain(line, err)
	}
}

func (s *fileSender) answered(line *sentLine, key call.Key, err error) {
	if errors.Is(err, client.ErrClosed) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failingSince = time.Time{}
	if s.countAnswer(line); err != nil {
		s.complain(line, err)
		return
	}
	if s.accepted++; s.calls != nil {
		s.calls.add(key)
	}
}

// countAnswer notes that one report of a line needs no more waiting for. The caller holds s.mu.
func (s *fileSender) countAnswer(line *sentLine) {
	if line.unanswered--; line.unanswered == 0 {
		delete(s.open, line.number)
		s.lastAnswered = max(s.lastAnswered, line.number)
	}
}

// complain names a bad line. The caller holds s.mu.
func (s *fileSender) complain(line *sentLine, err error) {
	if line.bad {
		return
	}
	line.bad = true
	s.badLines++
	cause := err.Error()
	if rejected, ok := errors.AsType[*client.RejectedError](err); ok {
		cause = rejected.Field + ": " + rejected.Message
	} else if errors.Is(err, providers.ErrNeedZone) {
		cause += "; name it with --tz, as in --tz Asia/Kolkata"
	}
	fmt.Fprintf(s.log, "line %d: %s\n", line.number, printable(cause))
}

// failed is the client's OnError. It waits out a short outage, and ends the command on a long one.
func (s *fileSender) failed(err error) {
	failure, ok := errors.AsType[*client.RetryError](err)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case failure.NeedsAction():
		s.abort(failure.Err)
	case s.failingSince.IsZero():
		s.failingSince = time.Now()
		if why := explain(failure.Err); why != s.lastFailure { // a limit is met again and again
			s.lastFailure = why
			fmt.Fprintf(s.log, "%s (trying again for up to %s)\n", why, sendPatience)
		}
	case time.Since(s.failingSince) > sendPatience:
		s.abort(failure.Err)
	}
}
