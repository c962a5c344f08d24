package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// sentCalls remembers which calls --wait must flush. They cannot be flushed before the last line,
// which may still change them, so all but the latest chunk wait in a temporary file.
// A call may be in several chunks, which is harmless.
type sentCalls struct {
	latest map[call.Key]struct{}
	spill  *os.File
	err    error
}

func (s *sentCalls) add(key call.Key) {
	if s.latest == nil {
		s.latest = map[call.Key]struct{}{}
	}
	if s.latest[key] = struct{}{}; len(s.latest) < call.MaxBatchReports {
		return
	}
	chunk := s.takeLatest()
	if s.spill == nil && s.err == nil {
		if s.spill, s.err = os.CreateTemp("", "callfold-send-"); s.err == nil {
			s.err = os.Remove(s.spill.Name()) // so that no kind of exit leaves it behind
		}
	}
	if s.err == nil {
		_, s.err = protodelim.MarshalTo(s.spill, chunk)
	}
}

func (s *sentCalls) takeLatest() *pb.FlushRequest {
	chunk := new(pb.FlushRequest)
	for key := range s.latest {
		chunk.Calls = append(chunk.Calls, &pb.CallRef{Tenant: key.Tenant, CallId: key.ID, Attempt: key.Attempt})
	}
	clear(s.latest)
	return chunk
}

// flush returns when every call is counted.
func (s *sentCalls) flush(ctx context.Context, ingest pb.IngestServiceClient) error {
	if s.err != nil {
		return fmt.Errorf("keeping the list of calls: %w", s.err)
	}
	if len(s.latest) > 0 {
		if _, err := ingest.Flush(ctx, s.takeLatest()); err != nil {
			return err
		}
	}
	if s.spill == nil {
		return nil
	}
	if _, err := s.spill.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for in := bufio.NewReader(s.spill); ; {
		chunk := new(pb.FlushRequest)
		err := protodelim.UnmarshalOptions{MaxSize: call.MaxBatchBytes}.UnmarshalFrom(in, chunk)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			_, err = ingest.Flush(ctx, chunk)
		}
		if err != nil {
			return err
		}
	}
}

func (s *sentCalls) close() {
	if s.spill != nil {
		s.spill.Close()
	}
}
