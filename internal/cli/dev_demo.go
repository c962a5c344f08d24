package cli

import (
	"context"
	"path/filepath"

	"github.com/callfold/callfold/loadtest/demo"
)

func (d *devSession) addDemo(context.Context) error {
	traffic := &demo.Demo{Ingest: d.server.Ingest, Calls: d.server.Calls, File: filepath.Join(d.dir, "demo-sent"), History: demo.TwoWeeks}
	d.shown = demo.Tenant
	d.jobs = append(d.jobs, traffic.Run)
	d.hints = append(d.hints, "callfold query calls connect_rate --by region --tenant "+demo.Tenant)
	return nil
}
