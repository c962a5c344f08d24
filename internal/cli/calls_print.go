package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func showTime(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format("2006-01-02 15:04:05Z")
}

func showFigure(n *float64, unit string) string {
	if n == nil {
		return ""
	}
	return strconv.FormatFloat(*n, 'f', -1, 64) + unit
}

func printCalls(term *Terminal, calls []*pb.Call) error {
	if len(calls) == 0 {
		_, err := fmt.Fprintln(term.Err, "No calls match.")
		return err
	}
	var rows [][]string
	for _, c := range calls {
		rows = append(rows, []string{
			c.Tenant, c.CallId, fmt.Sprint(c.Attempt), c.Status.String(), showTime(c.StartedAt),
			showFigure(c.TalkSeconds, " s"), c.From, c.To, c.Campaign,
		})
	}
	return printTable(term.Out, []string{"tenant", "call id", "attempt", "status", "started", "talk", "from", "to", "campaign"}, rows)
}

func watchLine(c *pb.Call, now time.Time) string {
	line := fmt.Sprintf("%s  %-12s  %s/%s", now.Format(time.TimeOnly), c.Status, c.Tenant, c.CallId)
	if n := len(c.Turns); n > 0 && !call.Final(c.Status) {
		line += fmt.Sprintf("  %s: %.80s", c.Turns[n-1].Role, c.Turns[n-1].Text)
	}
	return printable(strings.ReplaceAll(line, "\n", " "))
}

// describeCall lists what is known of a call, as names and values.
func describeCall(c *pb.Call) (rows [][]string) {
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, value})
		}
	}
	add("call", fmt.Sprintf("%s (tenant %s, attempt %d, revision %d)", c.CallId, c.Tenant, c.Attempt, c.GetRevision()))
	add("status", c.Status.String())
	add("answered", fmt.Sprint(c.GetAnswered()))
	add("answered_by", call.EnumName(c.AnsweredBy))
	add("direction", call.EnumName(c.Direction))
	add("started_at", showTime(c.StartedAt))
	add("ended_at", showTime(c.EndedAt))
	add("talk", showFigure(c.TalkSeconds, " s"))
	add("billed", showFigure(c.BilledSeconds, " s"))
	add("cost", c.Cost)
	for _, name := range slices.Sorted(maps.Keys(c.Costs)) {
		add("costs."+name, c.Costs[name])
	}
	for _, f := range call.TextFields {
		add(f.Name, strings.TrimSpace(*f.Of(c)))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Labels)) {
		add("labels."+name, c.Labels[name])
	}
	for _, name := range slices.Sorted(maps.Keys(c.Numbers)) {
		add("numbers."+name, showFigure(new(c.Numbers[name]), ""))
	}
	add("agent_config_hash", c.AgentConfigHash)
	if c.GetVoid() {
		add("void", "left out of metrics")
	}
	if c.Truncated {
		add("truncated", "past a limit, so some entries were left out")
	}
	for _, t := range c.Timeline {
		add(showTime(t.At), t.Status.String())
	}
	for _, e := range c.Events {
		add(showTime(e.At), e.Kind+": "+e.Text)
	}
	for _, t := range c.Turns {
		add(fmt.Sprintf("turn %d", t.GetIndex()), strings.TrimSpace(t.Role+": "+t.Text+"  "+showFigure(t.LatencyMs, " ms")))
	}
	return rows
}
