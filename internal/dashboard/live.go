package dashboard

import (
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// maxCountedLive is the most live calls that a page reads to count those that match its filters.
// The gauges, which cost nothing, know only the tenant.
const maxCountedLive = 5000

// liveCalls counts the calls that are going on.
type liveCalls struct {
	Total  float64
	Phases []livePhase
	// Unfiltered is true if the page has filters and these counts do not.
	Unfiltered bool
}

type livePhase struct {
	Status pb.Status
	Calls  float64
	Link   string
}

func (v *visit) countLive() (*liveCalls, error) {
	gauges, err := v.calls.CountLiveCalls(v.ctx, &pb.CountLiveCallsRequest{Tenant: v.Tenant})
	if err != nil {
		return nil, err
	}
	counts, live := gauges.Statuses, &liveCalls{Unfiltered: v.Filtered()}
	if v.Filtered() && gauges.GetTotal() <= maxCountedLive {
		picker, err := v.picker()
		if err != nil {
			return nil, err
		}
		picker.filter.Since, picker.filter.Until = nil, nil
		calls, next, err := v.list(picker, pb.CallSet_LIVE, "", maxCountedLive)
		if err != nil {
			return nil, err
		}
		if next == "" {
			counts, live.Unfiltered = map[string]uint32{}, false
			for _, c := range calls {
				counts[c.Status.String()]++
			}
		}
	}
	for status := pb.Status_QUEUED; status <= pb.Status_TRANSCRIBING; status++ {
		n := float64(counts[status.String()])
		link := v.Link("/calls", "set", status.String())
		live.Total, live.Phases = live.Total+n, append(live.Phases, livePhase{status, n, link})
	}
	return live, nil
}

// maxSearchedLive is the most live calls that a page looks through before it is shown. They have no index but their id.
const maxSearchedLive = 2000

// lookIn returns the calls to look in for a number, a carrier's id or a parent. Where many are live, those are
// the stored ones, and later is the address that has the live ones too, which the browser loads next.
func (v *visit) lookIn(tenant string) (set pb.CallSet, later string) {
	if v.Params.Get("live") != "" || v.Params.Get("page") != "" || v.csvWanted() != "" {
		return pb.CallSet_CALL_SET_UNSPECIFIED, ""
	}
	// If this fails, so will the search, and say why.
	if live, _ := v.calls.CountLiveCalls(v.ctx, &pb.CountLiveCallsRequest{Tenant: tenant}); live.GetTotal() <= maxSearchedLive {
		return pb.CallSet_CALL_SET_UNSPECIFIED, ""
	}
	return pb.CallSet_STORED, v.Here("live", "all")
}
