// Package demo sends the traffic that `callfold dev` shows: two weeks of history, and a few live calls.
//
// Time is cut into slots, and a slot's number alone gives its call. So sending a call again, as happens
// after a restart, changes nothing.
package demo

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/wait"
	"github.com/callfold/callfold/loadtest/workload"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// Tenant holds the demo's calls.
const Tenant = "demo"

// TwoWeeks is the usual length of the history.
const TwoWeeks = 14 * 24 * time.Hour

const (
	slotLength = 10 * time.Second
	// liveLead is how long ago live traffic begins, so that some calls are under way from the start.
	liveLead = 10 * time.Minute
	// History goes in batches with a pause between, which leaves room for the user's own reports.
	historyBatch, historyPause = 2000, 40 * time.Millisecond
	retryPause                 = time.Second
)

// A Demo sends to the services of one server.
type Demo struct {
	Ingest pb.IngestServiceServer
	Calls  pb.CallServiceServer
	// File records how much of the history has been sent.
	File    string
	History time.Duration

	g *workload.Generator
}

// Run sends what is missing of the history, and live calls until ctx ends. It outlasts a store being down.
func (d *Demo) Run(ctx context.Context) (err error) {
	spec := workload.Default(workload.Conversation, time.Time{})
	spec.Demo, spec.Tenants, spec.TenantPrefix, spec.AnswerRate = true, 1, Tenant, 0.55
	if d.g, err = workload.New(spec); err != nil {
		return err
	}
	live := slotAt(time.Now().Add(-liveLead))
	group, sending := errgroup.WithContext(auth.With(ctx, &auth.Principal{Tenant: Tenant, Scopes: auth.Scopes}))
	group.Go(func() error { return d.finishAbandoned(sending, live) })
	group.Go(func() error { return d.sendHistory(sending, live) })
	group.Go(func() error { return d.sendLive(sending, live) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func slotAt(t time.Time) int { return int(t.Unix() / int64(slotLength.Seconds())) }

// slot returns when a slot's call is queued, and whether the history has it. Live traffic has them all,
// so that there is something to watch at night.
func slot(n int) (queued time.Time, inHistory bool) {
	r := rand.New(rand.NewPCG(uint64(n), uint64(n)))
	queued = time.Unix(int64(n)*int64(slotLength.Seconds()), 0).Add(time.Duration(r.Int64N(int64(slotLength))))
	local := queued.In(india)
	busy := busyByHour[local.Hour()]
	if day := local.Weekday(); day == time.Saturday || day == time.Sunday {
		busy /= 2
	}
	return queued, r.IntN(100) < busy
}

var (
	india = time.FixedZone("IST", 5*3600+1800)
	// busyByHour is the percentage of slots that have a call.
	busyByHour = [24]int{2, 1, 1, 1, 1, 2, 4, 10, 25, 48, 64, 70, 58, 44, 52, 60, 66, 72, 62, 40, 20, 9, 5, 3}
)

func (d *Demo) call(n int) *workload.Call {
	queued, _ := slot(n)
	return d.g.CallAt(n, queued)
}

func (d *Demo) sendHistory(ctx context.Context, until int) error {
	saved, err := os.ReadFile(d.File)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	next, _ := strconv.Atoi(string(saved)) // without it, all is sent again, which is harmless
	for next = max(next, until-int(d.History/slotLength)); next < until; {
		var reports []*pb.Report
		for ; next < until && len(reports) < historyBatch; next++ {
			if _, inHistory := slot(next); inHistory {
				reports = append(reports, d.call(next).Reports()...)
			}
		}
		if err := d.send(ctx, reports...); err != nil {
			return err
		}
		if err := errors.Join(os.WriteFile(d.File, []byte(strconv.Itoa(next)), 0o600), wait.For(ctx, historyPause)); err != nil {
			return err
		}
	}
	return nil
}

func (d *Demo) sendLive(ctx context.Context, from int) error {
	for s := range workload.Merge(func(yield func(*workload.Call) bool) {
		for n := from; yield(d.call(n)); n++ {
		}
	}) {
		if err := wait.For(ctx, time.Until(s.At())); err != nil {
			return err
		}
		if err := d.send(ctx, s.Report()); err != nil {
			return err
		}
	}
	return nil
}

// finishAbandoned ends the calls that were live when the last run stopped, and began before this run's live traffic.
func (d *Demo) finishAbandoned(ctx context.Context, before int) error {
	var live *pb.ListCallsResponse
	if err := persist(ctx, func() (err error) {
		live, err = d.Calls.ListCalls(ctx, &pb.ListCallsRequest{Set: pb.CallSet_LIVE, PageSize: 100})
		return err
	}); err != nil {
		return err
	}
	for _, c := range live.Calls {
		if n, ok := workload.Number(c.CallId); ok && !call.Final(c.Status) && n < before && d.call(n).ID == c.CallId {
			if err := d.send(ctx, d.call(n).Reports()...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *Demo) send(ctx context.Context, reports ...*pb.Report) error {
	for _, r := range reports {
		addDetails(r)
	}
	return persist(ctx, func() error {
		_, err := d.Ingest.Report(ctx, &pb.ReportRequest{Reports: reports})
		return err
	})
}

// persist tries until it succeeds or ctx ends.
func persist(ctx context.Context, try func() error) error {
	for first := true; ; first = false {
		err := try()
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		if first {
			slog.Warn("the demo traffic is waiting", "error", err)
		}
		if err := wait.For(ctx, retryPause); err != nil {
			return err
		}
	}
}
