package server_test

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
)

func TestAlertsAreValidDocumentedAndFed(t *testing.T) {
	t.Parallel()
	const file = "../../deploy/alerts.yaml"
	promtool, err := devstack.Program(t.Context(), devstack.Spec{Name: "promtool", Conda: "prometheus", Apt: "prometheus", Brew: "prometheus"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command(promtool, "check", "rules", file).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	rules, _ := os.ReadFile(file)
	runbook, _ := os.ReadFile("../../docs/runbook.md")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		if !strings.Contains(string(runbook), "\n## "+alert[1]+"\n") {
			t.Errorf("%s has no runbook entry", alert[1])
		}
	}

	e := servertest.Start(t, func(c *server.Config) { c.Private, c.Upkeep.ReconcileEvery = "127.0.0.1:0", c.Writes.FlushInterval*20 })
	e.SendAndWait(report("done", 0, `"status":"BUSY"`), report("live", 0, `"status":"RINGING"`))
	wanted := append(regexp.MustCompile(`callfold_\w+`).FindAllString(string(rules), -1),
		"callfold_reports_accepted_total 2\n", "callfold_rows_inserted_total 1\n", "callfold_live_calls 1\n", `callfold_store_up{store="clickhouse"} 1`)
	testenv.Eventually(t, "every metric that the alerts use", func() bool {
		res, err := http.Get(e.Server.PrivateURL() + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		text, _ := io.ReadAll(res.Body)
		for len(wanted) > 0 && strings.Contains(string(text), "\n"+wanted[0]) {
			wanted = wanted[1:]
		}
		return len(wanted) == 0
	})
	if code := rest(t, e, "", "GET", "/debug/pprof/", "", nil); code != http.StatusNotFound {
		t.Errorf("the public listener answered %d for pprof", code)
	}
}
