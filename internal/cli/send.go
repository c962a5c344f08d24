package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/client"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/formats"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type sendCommand struct {
	remote
	File   string `arg:"" help:"The file, with one payload a line, or - for standard input."`
	Format string `default:"reports" placeholder:"F" help:"What a line holds: reports (JSON Lines, the default), bolna, exotel, plivo, retell, telnyx, twilio or vapi."`
	Zone   string `name:"tz" placeholder:"ZONE" help:"The zone of a provider's times that name none, such as Asia/Kolkata."`
	Wait   bool   `help:"Have the file's hung-up and revised calls written at once, and return when they are counted."`
}

// greetingTimeout bounds the wait for a server that takes the connection and then says nothing.
const greetingTimeout = 10 * time.Second

func (c *sendCommand) Run(ctx context.Context, term *Terminal) error {
	decode, err := formats.New(c.Format, c.Zone)
	if err != nil {
		return err
	}
	in, err := term.open(c.File)
	if err != nil {
		return err
	}
	defer in.Close()
	if c.Tenant != "" {
		if err := call.CheckID("--tenant", c.Tenant); err != nil {
			return err
		}
	}
	key, err := c.key()
	if err != nil {
		return err
	}

	secure, err := c.secure()
	if err != nil {
		return err
	}

	ctx, abort := context.WithCancelCause(ctx)
	s := &fileSender{decode: decode, tenant: c.Tenant, log: term.Err, abort: abort, open: map[int]bool{}}
	if c.Wait {
		s.calls = new(sentCalls)
		defer s.calls.close()
	}
	sender, err := client.New(client.Config{
		Addr: c.Addr, APIKey: key, TLS: secure, Tenant: c.Tenant, OnError: s.failed,
		BufferBytes: sendBufferBytes, HeldBytes: client.DefaultBufferBytes,
	})
	if err != nil {
		abort(nil)
		return err
	}
	defer func() {
		abort(nil)
		_ = sender.Close(ctx) // send has already told of whatever is left
	}()

	ingest := pb.NewIngestServiceClient(sender.Conn())
	if err := greet(ctx, ingest); err != nil {
		return err
	}
	if err := s.send(ctx, sender, in); err != nil {
		return s.stoppedBy(err)
	}
	if c.Wait {
		if err := s.calls.flush(ctx, ingest); err != nil {
			return fmt.Errorf("the reports are safe, but not yet counted: %s", explain(err))
		}
	}
	return s.summarize(term.Out)
}

// greet sends an empty batch, so that a wrong address or key is told at once and not retried.
func greet(ctx context.Context, ingest pb.IngestServiceClient) error {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	_, err := ingest.Report(ctx, new(pb.ReportRequest))
	switch s := status.Convert(err); {
	case err == nil, len(s.Details()) > 0: // with details, the server is there and asks for a retry
		return nil
	case s.Code() == codes.Unauthenticated, s.Code() == codes.PermissionDenied:
		return fmt.Errorf("%s; set CALLFOLD_API_KEY (with --tenant, CALLFOLD_PLATFORM_KEY) to a key from `callfold keys create`", s.Message())
	case s.Code() == codes.DeadlineExceeded, s.Code() == codes.Unimplemented:
		return errors.New("no callfold server answers there; CALLFOLD_ADDR must be its gRPC address")
	default:
		return errors.New(explain(err))
	}
}

// stoppedBy says how far the file got.
func (s *fileSender) stoppedBy(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	safe := s.lastAnswered
	for line := range s.open {
		safe = min(safe, line-1)
	}
	if safe == 0 {
		return errors.New(explain(err))
	}
	return fmt.Errorf("%s; lines up to %d were sent, and later ones may not have been", explain(err), safe)
}

func (s *fileSender) summarize(out io.Writer) error {
	summary := "sent " + countOf(s.accepted, "report")
	if s.ignoredLines > 0 {
		summary += "; skipped " + countOf(s.ignoredLines, "line") + " with no call state"
	}
	if _, err := fmt.Fprintln(out, summary); err != nil {
		return err
	}
	if s.badLines > 0 {
		return fmt.Errorf("%s, named above; the rest were sent", countOf(s.badLines, "bad line"))
	}
	return nil
}

func countOf(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
