package workload

import (
	"fmt"
	"strconv"
	"time"

	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const currency = "USD"

// Len is how many reports the call sends, repeats included.
func (c *Call) Len() int { return len(c.steps) }

// SentAt is when report i is sent.
func (c *Call) SentAt(i int) time.Time { return c.Queued.Add(c.steps[i].sent) }

// Status is the status in report i, if it has one.
func (c *Call) Status(i int) pb.Status { return c.steps[i].status }

// Reports returns the call's reports in the order sent.
func (c *Call) Reports() []*pb.Report {
	reports := make([]*pb.Report, c.Len())
	for i := range reports {
		reports[i] = c.Report(i)
	}
	return reports
}

// Report builds report i. Its agent config is shared with other reports, and must not be changed.
func (c *Call) Report(i int) *pb.Report {
	w := c.steps[i].what
	m := &pb.Report{CallId: c.ID, Tenant: c.Tenant, At: c.stamp(w.at), Status: w.status}
	switch {
	case w.event == turnEvent:
		m.Turns = []*pb.Turn{c.turn(int(w.turn))}
	case w.event == recordingEvent:
		if m.RecordingUrl = c.recordingURL(); c.g.spec.Kind == Lifecycle {
			m.Turns = c.allTurns()
		}
	case w.event == revisionEvent && c.g.spec.Kind == Carrier:
		m.Costs, m.Currency = map[string]string{"telephony": money(c.revised)}, currency
	case w.event == revisionEvent:
		m.Cost, m.Currency = money(c.revised+c.model), currency
	case w.carrier:
		if m.ProviderCallId = c.providerCallID(); w.status == pb.Status_TRANSCRIBING {
			m.Costs, m.Currency = map[string]string{"telephony": money(c.telephony)}, currency
		}
	case w.status == pb.Status_QUEUED:
		m.Direction, m.From, m.To, m.Provider = pb.Direction_OUTBOUND, c.from(), c.to(), c.provider
		m.Agent, m.AgentVersion, m.AgentConfig, m.Campaign = c.agent.name, c.agent.version, c.agent.config, c.campaign
		m.Region, m.Language, m.Labels = c.place.region, c.place.language, c.labelMap()
	case w.status == pb.Status_COMPLETED:
		m.Disposition, m.Currency = c.disposition, currency
		m.AnsweredBy, m.Summary, m.Numbers = c.review()
		if c.g.spec.Kind == Carrier {
			m.Costs = map[string]string{"llm": money(c.model)}
		} else {
			m.Cost = money(c.telephony + c.model)
		}
	}
	return m
}

// Want returns the call as it must come out once all its reports are in, less what depends on how it
// was stored: revision, updated_at and agent_config_hash.
func (c *Call) Want() *pb.Call {
	want := &pb.Call{
		CallId: c.ID, Attempt: 1, Tenant: c.Tenant, Status: c.Outcome, Answered: new(c.Answered()),
		Direction: pb.Direction_OUTBOUND, From: c.from(), To: c.to(), Provider: c.provider,
		Agent: c.agent.name, AgentVersion: c.agent.version, AgentConfig: c.agent.config, Campaign: c.campaign,
		Region: c.place.region, Language: c.place.language, Labels: c.labelMap(),
	}
	// Of two reports of one status the earlier counts.
	var first [pb.Status_LOST]*timestamppb.Timestamp
	for _, w := range c.statuses() {
		if c.carrierReports(w.status) {
			w.at += min(c.skew, 0)
		}
		first[w.status] = c.stamp(w.at)
		want.Timeline = append(want.Timeline, &pb.Transition{Status: w.status, At: first[w.status]})
	}
	want.CreatedAt, want.StartedAt, want.EndedAt = first[pb.Status_QUEUED], first[pb.Status_DIALING], first[c.Outcome]
	if c.Answered() {
		want.AnsweredAt, want.EndedAt = first[pb.Status_IN_PROGRESS], first[pb.Status_TRANSCRIBING]
		want.TalkSeconds = new(float64(c.talk.Microseconds()) / 1e6)
		want.Disposition, want.RecordingUrl, want.Turns = c.disposition, c.recordingURL(), c.allTurns()
		want.AnsweredBy, want.Summary, want.Numbers = c.review()
	}
	telephony := max(c.telephony, c.revised)
	if telephony > 0 {
		want.Cost, want.Currency = money(telephony+c.model), currency
	}
	if c.g.spec.Kind == Carrier {
		if want.ProviderCallId = c.providerCallID(); telephony > 0 {
			want.Costs = map[string]string{"telephony": money(telephony)}
		}
		if c.model > 0 {
			want.Costs["llm"] = money(c.model)
		}
	}
	return want
}

func (c *Call) stamp(at time.Duration) *timestamppb.Timestamp {
	return timestamppb.New(c.Queued.Add(at))
}

func money(millionths int64) string { return decimal.New(millionths, -6).String() }

// No Indian number begins with 0 after the country code, so these reach nobody.
func (c *Call) from() string { return fmt.Sprintf("+910%09d", 800_000_000+c.line) }
func (c *Call) to() string   { return fmt.Sprintf("+910%09d", c.contact) }

func (c *Call) providerCallID() string { return "CA" + strconv.FormatUint(mix(c.seed), 16) }

func (c *Call) recordingURL() string {
	return "https://recordings.example.com/" + c.Tenant + "/" + c.ID + ".mp3"
}

func (c *Call) labelMap() map[string]string {
	m := make(map[string]string, len(c.labels))
	for i, value := range c.labels {
		m[labels[i].name] = value
	}
	return m
}

func (c *Call) allTurns() []*pb.Turn {
	var turns []*pb.Turn
	for i := range c.turns {
		turns = append(turns, c.turn(i))
	}
	return turns
}

func (c *Call) turn(index int) *pb.Turn {
	r := c.random(uint64(index) + 1)
	t := &pb.Turn{Index: new(uint32(index)), Role: "user"}
	if index%2 == 0 {
		t.Role, t.LatencyMs = "agent", new(float64(400+r.IntN(500)+r.IntN(500)))
	}
	if c.g.spec.Demo {
		c.speak(r, t)
	} else {
		t.Text = c.place.script.sentence(r, wordsATurn)
	}
	return t
}
