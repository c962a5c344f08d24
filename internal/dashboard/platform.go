package dashboard

import (
	"github.com/callfold/callfold/internal/auth"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// maxTenants is how many tenants the page shows, by their number of calls. The CSV has them all.
const maxTenants = 100

type platformPage struct {
	*visit
	Pipeline     *pb.Pipeline
	Usage, Costs answer[*pb.QueryResponse]
	Views        answer[*pb.ListViewsResponse]
}

func (v *visit) platform() (err error) {
	p := &platformPage{visit: v}
	if p.Pipeline, err = v.operator.GetPipeline(v.ctx, &pb.GetPipelineRequest{}); err != nil {
		return err
	}
	v.Tenant, v.filter = "", nil
	usage := v.query([]string{"calls", "answered", "connect_rate", "talk_minutes", "billed_minutes"}, "tenant")
	costs := v.query([]string{"cost"}, "tenant", "currency")
	usage.OrderBy = []string{"-calls"}
	if table := v.csvWanted(); table != "" {
		return v.exportQuery(table, map[string]*pb.QueryRequest{"usage": usage, "costs": costs}[table])
	}
	usage.Limit = maxTenants
	ask(v, &p.Usage, v.metrics.Query, usage)
	if v.Can(auth.Costs) {
		ask(v, &p.Costs, v.metrics.Query, costs)
	}
	ask(v, &p.Views, v.metrics.ListViews, &pb.ViewsRequest{})
	v.pending.Wait()
	render(v.w, httpStatus(nil), "platform", p)
	return nil
}

// RowsWritten counts inserts and updates.
func (p *platformPage) RowsWritten() float64 {
	return p.Pipeline.Process.GetRowsInserted() + p.Pipeline.Process.GetRowsUpdated()
}

// ReportsARow is how many reports came for each write.
func (p *platformPage) ReportsARow() string {
	if p.RowsWritten() == 0 {
		return unknown
	}
	return rounded(p.Pipeline.Process.GetReportsAccepted()/p.RowsWritten(), 1)
}

type tenantUsage struct {
	Tenant, Link   string
	Bar            float64
	Figures, Costs []string
}

// UsageRows has a row for each tenant.
func (p *platformPage) UsageRows() (rows []tenantUsage) {
	costs := map[string][]string{}
	for _, row := range p.Costs.Data.GetRows() {
		if statesCost(row, "cost") {
			costs[row.By["tenant"]] = append(costs[row.By["tenant"]], money(raw(row.Values["cost"]), row.By["currency"]))
		}
	}
	for _, row := range p.Usage.Data.GetRows() {
		tenant, number := row.By["tenant"], func(metric string) float64 { return row.Values[metric].GetNumberValue() }
		rows = append(rows, tenantUsage{
			tenant, p.Link("/", "tenant", tenant), shareOf(number("calls"), p.Usage.Data.Rows[0].Values["calls"].GetNumberValue()),
			[]string{
				count(number("calls")), count(number("answered")), percent(number("connect_rate")),
				count(number("talk_minutes")), count(number("billed_minutes")),
			},
			costs[tenant],
		})
	}
	return rows
}
