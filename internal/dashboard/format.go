package dashboard

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// unknown stands where there was nothing to measure, which is not the same as 0.
const unknown = "–"

var english = message.NewPrinter(language.English)

func rounded(n float64, places int) string {
	return english.Sprint(number.Decimal(n, number.MaxFractionDigits(places)))
}

func whole(n uint32) string { return strconv.FormatUint(uint64(n), 10) }

func count(n float64) string { return rounded(n, 0) }

func percent(share float64) string { return strconv.FormatFloat(100*share, 'f', 1, 64) + "%" }

func millis(n float64) string { return count(n) + " ms" }

func seconds(n float64) string {
	switch s := int64(math.Round(n)); {
	case n < 59.95:
		return rounded(n, 1) + " s"
	case s < 3600:
		return english.Sprintf("%dm %02ds", s/60, s%60)
	default:
		return english.Sprintf("%dh %02dm", s/3600, s/60%60)
	}
}

// money shows cents, and four places below 1, where the price of one call lies.
func money(amount, currency string) string {
	d, err := decimal.NewFromString(amount)
	if err != nil {
		return unknown
	}
	places := 2
	if !d.IsZero() && d.Abs().LessThan(decimal.New(1, 0)) {
		places = 4
	}
	text := english.Sprint(number.Decimal(d.Round(int32(places)).InexactFloat64(), number.Scale(places)))
	return strings.TrimSpace(text + " " + currency)
}

// inUnit writes a number in one of the catalog's units.
func inUnit(unit string, n float64) string {
	switch unit {
	case "ratio":
		return percent(n)
	case "seconds":
		return seconds(n)
	case "ms":
		return millis(n)
	}
	if math.Abs(n) >= 1000 {
		return count(n)
	} else if math.Abs(n) >= 1 {
		return rounded(n, 2)
	}
	return rounded(n, 4)
}

// figure writes a row's value of a metric.
func figure(m *pb.MetricInfo, row *pb.Row) string {
	value := row.GetValues()[m.GetName()]
	if m.GetUnit() == "money" {
		return money(raw(value), row.GetBy()["currency"])
	}
	if n, ok := numeric(value); ok {
		return inUnit(m.Unit, n)
	}
	return unknown
}

func numeric(value *structpb.Value) (float64, bool) {
	n, err := strconv.ParseFloat(raw(value), 64)
	return n, err == nil
}

func exact(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func exactIfKnown(n *float64) string {
	if n == nil {
		return ""
	}
	return exact(*n)
}

// raw writes a value as the API gave it, and null as nothing.
func raw(value *structpb.Value) string {
	if n, ok := value.GetKind().(*structpb.Value_NumberValue); ok {
		return exact(n.NumberValue)
	}
	return value.GetStringValue()
}

// position writes a share of a chart's width or height as an SVG length.
func position(share float64) string {
	return strconv.FormatFloat(100*min(max(share, 0), 1), 'f', 2, 64) + "%"
}

// shareOf is part / all, and 0 of nothing.
func shareOf(part, all float64) float64 {
	if all == 0 {
		return 0
	}
	return part / all
}

// capitalize leaves alone a first word that is a name, such as p95 or call_id.
func capitalize(text string) string {
	if first, _, _ := strings.Cut(text, " "); first == "" || strings.Trim(first, "abcdefghijklmnopqrstuvwxyz") != "" {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// title makes a heading of a metric's or a dimension's name.
func title(name string) string {
	if label, ok := strings.CutPrefix(name, "labels."); ok {
		return "Label " + label
	}
	return capitalize(strings.ReplaceAll(name, "_", " "))
}

// metricTitle leaves out a unit that the figure shows itself.
func metricTitle(m *pb.MetricInfo) string {
	if m.GetCustom() {
		return title(m.Name)
	}
	return title(strings.TrimSuffix(strings.TrimSuffix(m.GetName(), "_ms"), "_seconds"))
}

func statusName(s pb.Status) string { return title(strings.ToLower(s.String())) }

func sourceName(s pb.Source) string {
	return map[pb.Source]string{pb.Source_COUNTERS: "counters", pb.Source_VIEW: "a refreshed view", pb.Source_FACTS: "single calls"}[s]
}

// groupName writes a dimension's value.
func groupName(dimension, value string) string {
	n, notNumber := strconv.Atoi(value)
	switch {
	case value == "":
		return "(none)"
	case dimension == "status" || dimension == "direction" || dimension == "answered_by":
		return title(strings.ToLower(value))
	case dimension == "hour_of_day" && notNumber == nil:
		return english.Sprintf("%02d:00", n)
	case dimension == "day_of_week" && notNumber == nil && n >= 1 && n <= 7:
		return time.Weekday(n % 7).String()
	}
	return value
}

// When writes an instant in the selected zone.
func (s *selection) When(t *timestamppb.Timestamp) string { return s.format(t, "2 Jan 2006, 15:04:05") }

// Clock writes an instant's time of day, with its date unless that is today.
func (s *selection) Clock(t *timestamppb.Timestamp) string {
	if s.format(t, time.DateOnly) != s.now.In(s.Zone).Format(time.DateOnly) {
		return s.When(t)
	}
	return s.format(t, time.TimeOnly)
}

func (s *selection) format(t *timestamppb.Timestamp, layout string) string {
	if t == nil {
		return unknown
	}
	return t.AsTime().In(s.Zone).Format(layout)
}

// staleAfter is how far behind counters may be before the page draws attention to it.
const staleAfter = time.Minute

// A freshness says how current an answer is.
type freshness struct {
	AsOf, Source, Behind string
}

type sourced interface {
	GetAsOf() *timestamppb.Timestamp
	GetSource() pb.Source
}

// Fresh describes an answer, or is nil if there is none.
func (s *selection) Fresh(a sourced) *freshness {
	if a.GetAsOf() == nil {
		return nil
	}
	f := &freshness{AsOf: s.Clock(a.GetAsOf()), Source: sourceName(a.GetSource())}
	if lag := s.now.Sub(a.GetAsOf().AsTime()); lag > staleAfter {
		f.Behind = seconds(lag.Seconds())
	}
	return f
}
