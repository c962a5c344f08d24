package servertest

import (
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// FillLiveCalls queues calls of Tenant until its limit of live calls refuses one, and returns the ids of the others.
func (e *Env) FillLiveCalls() (ids []string) {
	e.t.Helper()
	testenv.Eventually(e.t, "the limit of live calls", func() bool {
		id := fmt.Sprint("filler-", len(ids))
		_, err := e.Ingest.Report(e.As(e.Key), &pb.ReportRequest{Reports: []*pb.Report{{CallId: id, Status: pb.Status_QUEUED}}})
		if err == nil {
			ids = append(ids, id)
		}
		return status.Code(err) == codes.ResourceExhausted
	})
	return ids
}
