package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const metricsYAML = `
metrics:
  - name: interested_rate
    aggregate: ratio
    where: answered && talk_seconds >= 10
    value: disposition == "interested"
    materialize: {every: 1d, window: 3650d, by: [agent_version]}
  - {name: spent, aggregate: sum, value: cost}
`

func TestAnalyticsCommands(t *testing.T) {
	env := servertest.Start(t, func(c *server.Config) { c.Analytics.TenantViews = 1 })
	t.Setenv("CALLFOLD_ADDR", env.Server.Addr())
	t.Setenv("CALLFOLD_API_KEY", env.Key)
	t.Setenv("CALLFOLD_PLATFORM_KEY", env.PlatformKey)
	at := timestamppb.New(time.Date(2026, 1, 1, 19, 0, 0, 0, time.UTC))
	reports := []*pb.Report{{CallId: "busy", At: at, Status: pb.Status_BUSY, Region: "=1+1"}}
	for i := range 40 {
		reports = append(reports, &pb.Report{
			CallId: fmt.Sprint(i), At: at, Status: pb.Status_COMPLETED, TalkSeconds: new(30.0), Region: "IN-MH", Cost: "0.01", Currency: "USD",
			AgentVersion: fmt.Sprint("v", i%2), Disposition: []string{"declined", "interested"}[i%2],
		})
	}
	env.Send(&pb.Report{CallId: "live", Status: pb.Status_RINGING})
	env.SendAndWait(reports...)
	env.SendAndWait(&pb.Report{Tenant: "other", CallId: "x", At: at, Status: pb.Status_FAILED})

	// expect runs a command line whose words are split at spaces, and looks for each text in what it prints.
	expect := func(status int, stdin, line string, texts ...string) {
		t.Helper()
		var out strings.Builder
		got := Run(t.Context(), strings.Fields(line), &Terminal{In: strings.NewReader(stdin), Out: &out, Err: &out})
		for _, text := range texts {
			if got != status || !strings.Contains(out.String(), text) {
				t.Errorf("%s: status %d, want %d and %q in:\n%s", line, got, status, text, &out)
			}
		}
	}
	expect(0, "", "query calls avg_talk_seconds cost --by region --grain day --tz Asia/Kolkata --json",
		`{"rows":[{"time":"2026-01-01T18:30:00Z","by":{"region":"=1+1"},"values":{"avg_talk_seconds":null,"calls":1,"cost":"0"}},`,
		`"values":{"avg_talk_seconds":30,"calls":40,"cost":"0.4"}}],"source":"COUNTERS","as_of":"`, `"live_calls":1`)
	expect(0, "", "query calls p50_talk_seconds --by region --csv", "region,calls,p50_talk_seconds\n'=1+1,1,\nIN-MH,40,30\n")
	expect(0, "", "query calls --by region --since 1d --json", `{"rows":[],"source":"COUNTERS"`)
	expect(0, "", "query calls connect_rate contacts peak_concurrency --since 1d --json", `"values":{"calls":0,"connect_rate":null,"contacts":0,"peak_concurrency":0}`)
	expect(0, "", "query connect_rate peak_concurrency", "0.9756", "40", "From FACTS")
	expect(0, "", "query calls --platform --by tenant --order-by=calls --csv", "other,1\ndefault,41\n")
	expect(1, "", "query conect_rate", `did you mean "connect_rate"?`)
	expect(0, "", "funnel --json", `{"status":"DIALING","calls":41,`, `{"status":"TRANSCRIBING","calls":40,`, `"avg_seconds":30`, `"BUSY":1`)
	expect(0, "", "funnel", "97.6%", "Ended: BUSY 1, COMPLETED 40")
	expect(0, "", `compare disposition=="interested" --by agent_version`, "v1 has the highest rate")
	expect(0, "", "compare connect_rate --by agent_version --values v0,v1 --json", `"verdict":"TOO_EARLY"`)

	expect(0, metricsYAML, "metrics apply - --dry-run", "created spent")
	expect(0, metricsYAML, "metrics apply -", "created interested_rate\ncreated spent\n")
	expect(0, "\uFEFF"+strings.ReplaceAll(metricsYAML, "\n", "\r\n"), "metrics apply -", "unchanged interested_rate\nunchanged spent\n")
	expect(0, "", "query interested_rate spent --json", `"values":{"interested_rate":0.5,"spent":"0.4"}`)
	expect(0, "", "views refresh --json", `"name":"interested_rate","tenant":"default","state":"ready"`, `"name":"contacts","state":"ready"`)
	expect(0, "", "views plan", "The views match")
	expect(0, "", "query interested_rate --by agent_version --csv", "v0,0\nv1,1\n", "From VIEW")
	expect(0, "", "compare interested_rate --by agent_version", "v1 has the highest rate")
	expect(1, "", "query interested_rate --tenant other", "there is no metric")
	expect(1, "metrics: [{name: more, aggregate: count, materialize: {}}]", "metrics apply -", "the quota is 1 materialized")
	expect(1, "metrics: [{name: a, aggregate: count}, {name: b, aggregate: avg, value: turn}]", "metrics apply -", `metric "b": value, at 1:1`)
	expect(1, "metrics: [{name: a, aggregate: count, were: answered}]", "metrics apply -", "field were not found in a metric")
	expect(1, "metrics:\n- name: a\n  aggregate: count\n  where: !answered\n", "metrics apply -", "line 4", "single quotes")
	expect(1, "metrics:\n\t- name: a\n", "metrics apply -", "line 2", "no tab")
	expect(1, "metrics:\n- name: a\n  value: answered ? 1 : 0\n", "metrics apply -", "line 3", "single quotes")
	expect(1, "", "query a", "there is no metric")
	expect(0, "metrics: [{name: failed, aggregate: count, where: status == 'FAILED'}]", "metrics apply - --platform", "created failed")
	expect(0, "", "query failed --tenant other --csv", "failed\n1\n")
	expect(0, "", "query failed --csv", "failed\n0\n")
	expect(1, "", "metrics delete failed", "is the platform's")
	expect(0, "", "metrics list", "(all)", "materialized")
	expect(0, "", "metrics catalog", "interested_rate", "labels.KEY")

	limited := env.NewKey(servertest.Tenant, auth.Read, auth.Metrics)
	for _, c := range [][4]string{
		{"GET", "/v1/query?metrics=calls&filter[region]=IN-MH", "", `"calls":40`},
		{"GET", "/v1/query?metrics=calls&tenant=other", "", "acts only for"},
		{"POST", "/v1/query", `{"metrics":["spent"]}`, "lacks the scope"},
		{"POST", "/v1/metrics:preview", `{"metric":{"aggregate":"max","value":"talk_seconds"}}`, `"preview":30`},
		{"POST", "/v1/metrics:preview", `{"metric":{"aggregate":"max","value":"cost"}}`, "lacks the scope"},
		{"POST", "/v1/metrics", `{"name":"mine","aggregate":"count"}`, `"updated_at"`},
		{"POST", "/v1/metrics", `{"name":"mine","aggregate":"count"}`, "exists already"},
		{"PUT", "/v1/metrics/mine", `{"aggregate":"min","value":"turns"}`, `"aggregate":"min"`},
		{"PUT", "/v1/metrics/spent", `{"aggregate":"count"}`, "lacks the scope"},
		{"PUT", "/v1/metrics/absent", `{"aggregate":"count"}`, "there is no custom metric"},
		{"GET", "/v1/views", "", "lacks the scope"},
	} {
		req, err := http.NewRequestWithContext(t.Context(), c[0], env.Server.URL()+c[1], strings.NewReader(c[2]))
		if err != nil {
			t.Fatal(err)
		}
		req.Header.Set("Authorization", "Bearer "+limited)
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(res.Body)
		res.Body.Close()
		if err != nil || !strings.Contains(strings.ReplaceAll(string(body), `": `, `":`), c[3]) {
			t.Errorf("%v: got %s, %v", c, body, err)
		}
	}

	expect(0, "", "metrics delete interested_rate", "deleted")
	expect(0, "", "views apply --json", "{")
	expect(1, "", "views status interested_rate", "there is no view")
}
