package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func selected(t *testing.T, query string) *selection {
	t.Helper()
	s := new(selection)
	if err := s.read(httptest.NewRequest(http.MethodGet, "/?range=dates&"+query, nil), "", time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestPeriodsFollowTheZone(t *testing.T) {
	for query, want := range map[string]int{
		"tz=America/New_York&from=2026-03-08&to=2026-03-08":               23,
		"tz=America/New_York&from=2026-11-01&to=2026-11-01":               25,
		"tz=Asia/Kathmandu&from=2026-03-08&to=2026-03-08":                 24,
		"tz=America/Santiago&from=2026-09-06&to=2026-09-06":               23,
		"tz=Australia/Lord_Howe&from=2026-04-05&to=2026-04-05":            25,
		"tz=America/Santiago&from=2026-09-01&to=2026-09-10":               10,
		"tz=Europe/Berlin&from=2026-01-01&to=2026-12-31&grain=month":      12,
		"tz=Europe/Berlin&from=2026-03-02&to=2026-04-12&grain=week":       6,
		"tz=Europe/Berlin&from=2026-01-01&to=2026-03-31&grain=hour":       90,
		"tz=Pacific/Apia&from=2011-12-28&to=2012-01-02&grain=day":         5,
		"tz=Australia/Lord_Howe&from=2026-10-04&to=2026-10-04&grain=hour": 24,
	} {
		s := selected(t, query)
		g, _ := s.grain()
		if periods := s.periods(g, []*pb.Row{{Time: timestamppb.New(s.since)}}); len(periods) != want || len(periods[0].rows) != 1 {
			t.Errorf("%s has %d periods, not %d", query, len(periods), want)
		}
	}
}

func TestALineBreaksWhereNothingWasMeasured(t *testing.T) {
	s := selected(t, "from=2026-01-01&to=2026-01-05")
	var rows []*pb.Row
	for i, value := range []*structpb.Value{structpb.NewNumberValue(1), structpb.NewNumberValue(0), structpb.NewNullValue(), structpb.NewNumberValue(0.5)} {
		rows = append(rows, &pb.Row{Time: timestamppb.New(s.since.AddDate(0, 0, i)), Values: map[string]*structpb.Value{"rate": value}})
	}
	g, _ := s.grain()
	path := lineChart(&pb.MetricInfo{Name: "rate", Unit: "ratio"}, g, s.periods(g, rows)).Lines[0].Path
	if want := "M10 0L10 0L30 100M70 50L70 50"; strings.ReplaceAll(path, ".00", "") != want {
		t.Errorf("the path is %s, not %s", path, want)
	}
}
