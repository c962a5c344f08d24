package demo

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// watched counts the reports from before some time that reach a server.
type watched struct {
	pb.IngestServiceServer
	before time.Time
	old    atomic.Int64
}

func (w *watched) Report(ctx context.Context, req *pb.ReportRequest) (*pb.ReportResponse, error) {
	for _, r := range req.Reports {
		if r.At.AsTime().Before(w.before) {
			w.old.Add(1)
		}
	}
	return w.IngestServiceServer.Report(ctx, req)
}

func TestHistoryIsSentOnceAndAbandonedCallsEnd(t *testing.T) {
	env := servertest.Start(t)
	ingest := &watched{IngestServiceServer: env.Server.Ingest, before: time.Now().Add(-time.Hour)}
	d := &Demo{Ingest: ingest, Calls: env.Server.Calls, File: filepath.Join(t.TempDir(), "sent"), History: 10 * time.Hour}
	runUntil := func(what string, condition func() bool) {
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() { done <- d.Run(ctx) }()
		testenv.Eventually(t, what, condition)
		stop()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	}
	end := slotAt(time.Now().Add(-liveLead))
	runUntil("the history and live calls", func() bool {
		saved, _ := os.ReadFile(d.File)
		sent, _ := strconv.Atoi(string(saved))
		live, err := env.Calls.CountLiveCalls(env.As(env.PlatformKey), &pb.CountLiveCallsRequest{Tenant: Tenant})
		return sent >= end && err == nil && live.Statuses["RINGING"]+live.Statuses["IN_PROGRESS"] > 0
	})
	if ingest.old.Swap(0) == 0 {
		t.Fatal("no history was sent")
	}

	n := slotAt(time.Now().Add(-40 * time.Minute))
	for _, inHistory := slot(n); inHistory; _, inHistory = slot(n) {
		n++
	}
	abandoned := d.call(n)
	env.Send(abandoned.Report(0))
	runUntil("the abandoned call to end", func() bool {
		c, err := env.Calls.GetCall(env.As(env.PlatformKey), &pb.GetCallRequest{Tenant: Tenant, CallId: abandoned.ID})
		return err == nil && c.Status == abandoned.Outcome
	})
	if again := ingest.old.Load(); again > 0 {
		t.Errorf("a restart sent %d reports of the history again", again)
	}
	if rejected := env.Server.Ingest.Stats.Rejected.Load(); rejected > 0 {
		t.Errorf("%d reports were rejected", rejected)
	}
}
