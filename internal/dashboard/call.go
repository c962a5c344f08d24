package dashboard

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/spreadsheet"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// maxRelated is how many attempts, and how many legs, a call's page lists.
const maxRelated = 100

type callPage struct {
	*visit
	Call     *pb.Call
	Attempts answer[*pb.ListCallsResponse]
	Legs     answer[[]*pb.Call]
	// LaterLegs is set if live calls have yet to be looked through for legs.
	LaterLegs string
	MoreLegs  bool
}

func (v *visit) call() (err error) {
	p, id := &callPage{visit: v}, v.Params.Get("id")
	attempt, err := strconv.ParseUint(cmp.Or(v.Params.Get("try"), "0"), 10, 32)
	if err != nil {
		return invalid("the attempt must be a whole number")
	}
	if p.Call, err = v.calls.GetCall(v.ctx, &pb.GetCallRequest{Tenant: v.Tenant, CallId: id, Attempt: uint32(attempt)}); err != nil {
		return err
	}
	if v.csvWanted() != "" {
		return v.sendCSV("turns", p.table())
	}
	tenant := p.Call.Tenant
	ask(v, &p.Attempts, v.calls.ListCalls, &pb.ListCallsRequest{PageSize: maxRelated, Filter: &pb.CallFilter{Tenant: tenant, CallId: id}})
	set, later := v.lookIn(tenant)
	legs, next, err := v.lookUp(&pb.CallFilter{Tenant: tenant, ParentCallId: id}, set, "", maxRelated)
	p.Legs, p.LaterLegs, p.MoreLegs = answer[[]*pb.Call]{legs, err}, later, next != ""
	v.pending.Wait()
	slices.SortFunc(p.Attempts.Data.GetCalls(), func(a, b *pb.Call) int { return cmp.Compare(a.Attempt, b.Attempt) })
	render(v.w, httpStatus(nil), "call", p)
	return nil
}

// Live reports whether the call has yet to reach its outcome.
func (p *callPage) Live() bool { return !call.Final(p.Call.Status) }

// A step is one status of the timeline.
type step struct {
	Status     pb.Status
	At, Lasted string
}

// Timeline gives each status and the time until the next. LOST and a forced outcome are never reported, so they have no time.
func (p *callPage) Timeline() (steps []step) {
	timeline := p.Call.Timeline
	for i, t := range timeline {
		s := step{Status: t.Status, At: p.format(t.At, "15:04:05.000")}
		if i == 0 || p.format(t.At, time.DateOnly) != p.format(timeline[i-1].At, time.DateOnly) {
			s.At = p.format(t.At, "2 Jan, 15:04:05.000")
		}
		if i+1 < len(timeline) {
			s.Lasted = seconds(timeline[i+1].At.AsTime().Sub(t.At.AsTime()).Seconds())
		}
		steps = append(steps, s)
	}
	if !slices.ContainsFunc(steps, func(s step) bool { return s.Status == p.Call.Status }) {
		steps = append(steps, step{Status: p.Call.Status, At: "inferred"})
	}
	return steps
}

// Offset writes an instant as the time since the answer.
func (p *callPage) Offset(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	since := t.AsTime().Sub(p.Call.AnsweredAt.AsTime())
	if p.Call.AnsweredAt == nil || since < 0 {
		return p.format(t, time.TimeOnly)
	}
	return english.Sprintf("%d:%02d", int(since.Minutes()), int(since.Seconds())%60)
}

type turn struct {
	*pb.Turn
	// Wait is the bar of the latency, and Parts are drawn over it.
	Wait  float64
	Parts []part
}

type part struct {
	Name         string
	Ms, X, Width float64
}

// Turns scales each turn's latency to the call's longest.
func (p *callPage) Turns() (turns []turn) {
	var longest float64
	for _, t := range p.Call.Turns {
		longest = max(longest, t.GetLatencyMs(), t.GetSttMs()+t.GetLlmMs()+t.GetTtsMs())
	}
	for _, t := range p.Call.Turns {
		drawn, x := turn{Turn: t, Wait: shareOf(t.GetLatencyMs(), longest)}, 0.0
		for i, ms := range []*float64{t.SttMs, t.LlmMs, t.TtsMs} {
			if ms != nil {
				drawn.Parts = append(drawn.Parts, part{[]string{"STT", "LLM", "TTS"}[i], *ms, x, shareOf(*ms, longest)})
				x += shareOf(*ms, longest)
			}
		}
		turns = append(turns, drawn)
	}
	return turns
}

// A detail is one line of a list of fields.
type detail struct{ Name, Value, Link string }

func known(details ...detail) []detail {
	return slices.DeleteFunc(details, func(d detail) bool { return d.Value == "" })
}

func secondsIfKnown(n *float64) string {
	if n == nil {
		return ""
	}
	return seconds(*n)
}

func enumTitle[E interface {
	~int32
	String() string
}](e E) string {
	return title(strings.ToLower(call.EnumName(e)))
}

// A section is a list of fields under a heading.
type section struct {
	Heading string
	Details []detail
}

// Sections lists what is known of the call.
func (p *callPage) Sections() []section {
	c := p.Call
	search := func(text string) string { return p.Link("/calls", "q", text) }
	like := func(dimension, value string) detail {
		return detail{title(dimension), value, p.Link("/calls", dimension, value)}
	}
	outcome := known(
		detail{Name: "End reason", Value: c.EndReason}, like("disposition", c.Disposition),
		detail{Name: "Answered by", Value: enumTitle(c.AnsweredBy)}, detail{Name: "Corrected to", Value: enumTitle(c.StatusOverride)},
		detail{Name: "Talk time", Value: secondsIfKnown(c.TalkSeconds)}, detail{Name: "Billed time", Value: secondsIfKnown(c.BilledSeconds)},
		recording(c.RecordingUrl),
	)
	var costs, own []detail
	for _, name := range slices.Sorted(maps.Keys(c.Costs)) {
		costs = append(costs, detail{Name: name, Value: c.Costs[name] + " " + c.Currency})
	}
	if c.Cost != "" {
		costs = append(costs, detail{Name: "Total", Value: c.Cost + " " + c.Currency})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Labels)) {
		own = append(own, detail{name, c.Labels[name], p.Link("/calls", "labels."+name, c.Labels[name])})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Numbers)) {
		own = append(own, detail{Name: name, Value: exact(c.Numbers[name])})
	}
	line := known(
		detail{Name: "Direction", Value: enumTitle(c.Direction)}, detail{"From", c.From, search(c.From)}, detail{"To", c.To, search(c.To)},
		like("agent", c.Agent), like("agent_version", c.AgentVersion), like("campaign", c.Campaign), like("region", c.Region),
		like("language", c.Language), like("provider", c.Provider), detail{Name: "Carrier's id", Value: c.ProviderCallId},
		detail{"Leg of", c.ParentCallId, p.Link("/call", "id", c.ParentCallId)},
	)
	return slices.DeleteFunc([]section{{"Outcome", outcome}, {"Cost", costs}, {"Call", line}, {"Labels and numbers", own}},
		func(s section) bool { return len(s.Details) == 0 })
}

// recording links only to the web, and shows any other address as text.
func recording(address string) detail {
	d := detail{Name: "Recording", Value: address}
	if u, err := url.Parse(address); err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http") {
		d.Value, d.Link = "Open at "+u.Host, address
	}
	return d
}

// Config is the agent's configuration as indented JSON.
func (p *callPage) Config() (string, error) {
	if p.Call.AgentConfig == nil {
		return "", nil
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // the template does
	encoder.SetIndent("", "  ")
	err := encoder.Encode(p.Call.AgentConfig.AsMap())
	return text.String(), err
}

func (p *callPage) table() [][]string {
	table := [][]string{{"index", "at", "role", "text", "latency_ms", "stt_ms", "llm_ms", "tts_ms"}}
	for _, t := range p.Call.Turns {
		table = append(table, []string{
			whole(t.GetIndex()), strings.TrimPrefix(p.format(t.At, time.RFC3339Nano), unknown), spreadsheet.Guard(t.Role), spreadsheet.Guard(t.Text),
			exactIfKnown(t.LatencyMs), exactIfKnown(t.SttMs), exactIfKnown(t.LlmMs), exactIfKnown(t.TtsMs),
		})
	}
	return table
}
