package upkeep_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	"github.com/callfold/callfold/internal/upkeep"
	"github.com/callfold/callfold/mviews"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// twoShards starts two nodes, and returns the URL of the one that knows both as the cluster "Two".
func twoShards(t *testing.T) (url string, far *devstack.ClickHouse) {
	const password = "the-same-on-both"
	start := func(dir, config string) *devstack.ClickHouse {
		node, err := devstack.StartClickHouse(t.Context(), devstack.ClickHouseOptions{Dir: dir, Password: password, Config: config})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = node.Stop() })
		return node
	}
	// A node keeps its port from one start to the next, and the configuration has to name it.
	dirs := []string{t.TempDir(), t.TempDir()}
	var shards string
	for _, dir := range dirs {
		node := start(dir, "")
		shards += fmt.Sprintf("<shard><replica><host>127.0.0.1</host><port>%d</port><user>admin</user><password>%s</password></replica></shard>", node.Port, password)
		if err := node.Stop(); err != nil {
			t.Fatal(err)
		}
	}
	config := "<remote_servers><Two>" + shards + "</Two></remote_servers>"
	near, far := start(dirs[0], config), start(dirs[1], config)
	return near.URL() + "_sharded?cluster=Two", far
}

func TestTwoShards(t *testing.T) {
	t.Parallel()
	url, far := twoShards(t)
	p := pairOn(t, testenv.Postgres(t), url)
	p.keeper.SliceCalls = 1000
	p.writeCalls(0, 30)
	p.write(lateReport(1, march.Add(-days)), lateReport(2, march.Add(-days)))
	p.dieShipping(func(s records.Shipment) {
		p.must(p.deliver(s, s.Facts))
		p.must(p.deliver(s, s.Facts)) // the token reaches each shard
	})
	p.wantTotals(p.inRows())
	p.ship()
	if got := p.scalar("SELECT (uniqExact(_shard_num), uniqExact(call_id, _shard_num)) FROM facts"); got != "(2,30)" {
		t.Fatalf("shards, and calls on them: %s", got)
	}

	// One shard takes its part of a shipment, and the other refuses.
	p.writeCalls(30, 50)
	p.must(far.Exec(t.Context(), "ALTER TABLE callfold_sharded.facts_local ADD CONSTRAINT refuse CHECK tenant = ''"))
	p.dieShipping(func(s records.Shipment) {
		if p.deliver(s, s.Facts) == nil {
			t.Fatal("the shipment landed")
		}
	})
	p.must(far.Exec(t.Context(), "ALTER TABLE callfold_sharded.facts_local DROP CONSTRAINT refuse"))
	p.ship()
	all := p.inRows()
	p.wantTotals(all)

	p.must(far.Exec(t.Context(), "DROP TABLE callfold_sharded.counters_local SYNC"))
	p.must(far.Exec(t.Context(), "ALTER TABLE callfold_sharded.facts_local UPDATE cost = 7 WHERE true SETTINGS mutations_sync = 2"))
	if check := p.reconcile(true); !check.Agrees() || check.Mended == 0 {
		t.Fatalf("repair: %+v", check)
	}
	p.wantTotals(all)

	p.now = p.now.AddDate(0, 3, 0)
	p.retain(upkeep.Retention{Calls: 30 * days})
	p.wantRows("0")
	p.writeCalls(50, 60)
	p.exec("INSERT INTO facts SELECT * FROM facts")
	_, err := p.keeper.Rebuild(t.Context())
	p.must(err)
	if check := p.wantAgreement(); check.Calls != 10 || check.Retired != 50 {
		t.Fatalf("after the rebuild: %+v", check)
	}

	config := servertest.Config(t)
	config.PostgresURL, config.ClickHouseURL = p.pgURL, url
	env := servertest.Run(t, config)
	for where, source := range map[string]string{"": "COUNTERS", `labels.plan == "gold"`: "FACTS"} {
		res, err := pb.NewMetricsServiceClient(env.Conn).Query(env.As(env.PlatformKey), &pb.QueryRequest{Metrics: []string{"calls", "p95_talk_seconds"}, Where: where})
		if err != nil || res.Source.String() != source || res.Rows[0].Values["calls"].GetNumberValue() != 60 {
			t.Fatalf("a query where %q gave %v, %v", where, res, err)
		}
	}

	p.retain(upkeep.Retention{Metrics: 30 * days})
	p.wantTotals("0 0")

	misnamed, err := mviews.Open(url + "s")
	p.must(err)
	defer misnamed.Close()
	if err := misnamed.Migrate(t.Context()); err == nil || !strings.Contains(err.Error(), `"Twos"`) {
		t.Fatalf("a misnamed cluster gave %v", err)
	}
}
