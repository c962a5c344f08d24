package dashboard

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/spreadsheet"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	pageSize = 50
	// maxListed is the most calls that ListCalls returns at once, and maxRequests how often one page asks it.
	maxListed   = 1000
	maxRequests = 10
)

var phoneShape = regexp.MustCompile(`^[+(\s]*\d[\d\s().+-]*$`)

// A picker is a selection as ListCalls takes it, with tests for the dimensions that it cannot filter on.
type picker struct {
	filter *pb.CallFilter
	tests  []func(*pb.Call) bool
}

func instant(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

func (s *selection) picker() (picker, error) {
	p := picker{filter: &pb.CallFilter{Tenant: s.Tenant, Since: instant(s.since), Until: instant(s.until), Fields: map[string]string{}}}
	for name, value := range s.filter {
		number := func(of func(*pb.Call) int) {
			wanted, err := strconv.Atoi(value)
			p.tests = append(p.tests, func(c *pb.Call) bool { return err == nil && of(c) == wanted })
		}
		switch name {
		case "status":
			status := pb.Status(pb.Status_value[strings.ToUpper(value)])
			if status == pb.Status_STATUS_UNSPECIFIED {
				return p, invalid("there is no status %.64q", value)
			}
			p.filter.Status = []pb.Status{status}
		case "attempt":
			number(func(c *pb.Call) int { return int(c.Attempt) })
		case "hour_of_day":
			number(func(c *pb.Call) int { return c.StartedAt.AsTime().In(s.Zone).Hour() })
		case "day_of_week":
			number(func(c *pb.Call) int { return (int(c.StartedAt.AsTime().In(s.Zone).Weekday())+6)%7 + 1 })
		case "line":
			p.filter.Phone = value
			p.tests = append(p.tests, func(c *pb.Call) bool {
				line, _ := call.Parties(c)
				return call.Phone(line) == call.Phone(value)
			})
		default:
			p.filter.Fields[name] = value
		}
	}
	return p, nil
}

// list reads pages until it has the calls wanted, and returns the token that goes on from there.
func (v *visit) list(p picker, set pb.CallSet, token string, wanted int) (calls []*pb.Call, next string, err error) {
	for range maxRequests {
		size := min(wanted-len(calls), maxListed)
		if len(p.tests) > 0 {
			size = min(4*wanted, maxListed)
		}
		res, err := v.calls.ListCalls(v.ctx, &pb.ListCallsRequest{Filter: p.filter, Set: set, PageSize: uint32(size), PageToken: token})
		if err != nil {
			return nil, "", err
		}
		for _, c := range res.Calls {
			if !slices.ContainsFunc(p.tests, func(passes func(*pb.Call) bool) bool { return !passes(c) }) {
				calls = append(calls, c)
			}
		}
		if token = res.NextPageToken; token == "" || len(calls) >= wanted {
			break
		}
		if set == pb.CallSet_STORED && len(res.Calls) < size {
			break // the service has searched as far as it will at once, and the page offers to go on
		}
	}
	return calls, token, nil
}

// lookUp is list for a number, a carrier's id or a parent. Live calls come first, and may be too many to
// get past, so it then adds the stored ones, which an index finds.
func (v *visit) lookUp(filter *pb.CallFilter, set pb.CallSet, token string, wanted int) ([]*pb.Call, string, error) {
	calls, next, err := v.list(picker{filter: filter}, set, token, wanted)
	if err != nil || token != "" || next == "" || len(calls) >= wanted {
		return calls, next, err
	}
	stored, _, err := v.list(picker{filter: filter}, pb.CallSet_STORED, "", wanted)
	return append(calls, stored...), next, err
}

type searchPage struct {
	*visit
	filterMenus
	Query string
	// Live is true if only live calls are listed, whenever they began.
	Live  bool
	Calls []*pb.Call
	// More leads to further calls.
	More []choice
	// Later is set if live calls have yet to be looked through.
	Later string
}

func (v *visit) search() (err error) {
	p := &searchPage{visit: v, Query: strings.TrimSpace(v.Params.Get("q"))}
	if p.Query != "" {
		err = p.find()
	} else {
		err = p.browse()
	}
	if v.pending.Wait(); err != nil {
		return err
	}
	if v.csvWanted() != "" {
		return v.sendCSV("calls", p.table())
	}
	render(v.w, httpStatus(nil), "calls", p)
	return nil
}

func (p *searchPage) browse() error {
	picker, err := p.picker()
	if err != nil {
		return err
	}
	p.load(p.visit)
	set := pb.CallSet(pb.CallSet_value[strings.ToUpper(p.Params.Get("set"))])
	if phase := pb.Status(pb.Status_value[p.Params.Get("set")]); phase != pb.Status_STATUS_UNSPECIFIED {
		set, picker.filter.Status = pb.CallSet_LIVE, []pb.Status{phase}
	}
	if p.Live = set == pb.CallSet_LIVE; p.Live {
		picker.filter.Since, picker.filter.Until = nil, nil
	}
	calls, next, err := p.list(picker, set, p.Params.Get("page"), pageSize)
	if p.Calls = calls; next != "" {
		p.More = []choice{{Value: p.Here("page", next), Label: "Older calls"}}
	}
	return err
}

// find looks for the text as an id, a carrier's id and a phone number at once, over all time.
func (p *searchPage) find() error {
	type search struct {
		as, label string
		filter    *pb.CallFilter
		set       pb.CallSet
		calls     []*pb.Call
		next      string
		err       error
	}
	var set pb.CallSet
	set, p.Later = p.lookIn(p.Tenant)
	searches := []*search{
		{as: "id", label: "More with this id", filter: &pb.CallFilter{CallId: p.Query}},
		{as: "carrier", label: "More with this carrier id", filter: &pb.CallFilter{ProviderCallId: p.Query}, set: set},
	}
	if phoneShape.MatchString(p.Query) {
		searches = append(searches, &search{as: "phone", label: "Older calls", filter: &pb.CallFilter{Phone: p.Query}, set: set})
	}
	for _, s := range searches {
		if s.filter.Tenant = p.Tenant; cmp.Or(p.Params.Get("as"), s.as) == s.as {
			p.pending.Go(func() {
				s.calls, s.next, s.err = p.lookUp(s.filter, s.set, p.Params.Get("page"), pageSize)
			})
		}
	}
	p.pending.Wait()
	for _, s := range searches {
		if s.err != nil {
			return s.err
		}
		for _, c := range s.calls {
			if !slices.ContainsFunc(p.Calls, func(d *pb.Call) bool { return p.CallLink(c) == p.CallLink(d) }) {
				p.Calls = append(p.Calls, c)
			}
		}
		if s.next != "" {
			p.More = append(p.More, choice{Value: p.Here("as", s.as, "page", s.next), Label: s.label})
		}
	}
	return nil
}

// Sets is the choice between live and stored calls.
func (p *searchPage) Sets() []choice {
	set := p.Params.Get("set")
	menu := []choice{{"", "All", set == ""}, {"stored", "Stored", set == "stored"}, {"live", "Live", set == "live"}}
	for phase := pb.Status_QUEUED; phase <= pb.Status_TRANSCRIBING; phase++ {
		menu = append(menu, choice{phase.String(), "Live: " + statusName(phase), set == phase.String()})
	}
	return menu
}

func (p *searchPage) table() [][]string {
	table := [][]string{{
		"tenant", "call_id", "attempt", "status", "started_at", "from", "to", "agent", "agent_version", "campaign", "region",
		"language", "disposition", "end_reason", "talk_seconds",
	}}
	costs := p.Can(auth.Costs)
	if costs {
		table[0] = append(table[0], "cost", "currency")
	}
	for _, c := range p.Calls {
		row := []string{
			spreadsheet.Guard(c.Tenant), spreadsheet.Guard(c.CallId), whole(c.Attempt), c.Status.String(), p.format(c.StartedAt, time.RFC3339), spreadsheet.Guard(c.From), spreadsheet.Guard(c.To),
			spreadsheet.Guard(c.Agent), spreadsheet.Guard(c.AgentVersion), spreadsheet.Guard(c.Campaign), spreadsheet.Guard(c.Region), spreadsheet.Guard(c.Language), spreadsheet.Guard(c.Disposition), spreadsheet.Guard(c.EndReason),
			exactIfKnown(c.TalkSeconds),
		}
		if costs {
			row = append(row, c.Cost, spreadsheet.Guard(c.Currency))
		}
		table = append(table, row)
	}
	return table
}
