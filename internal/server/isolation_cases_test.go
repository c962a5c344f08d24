package server_test

import "github.com/callfold/callfold/internal/auth"

// An rpcCase says who may call an RPC, and gives requests for it as JSON. In them $tenant is a tenant
// or nothing, and $key, $hook and $login are those of the tenant that is being kept private.
type rpcCase struct {
	// scope is empty if any key will do.
	scope auth.Scope
	// operator is true if only a platform key will do.
	operator bool
	// reads change nothing, and the others may.
	reads, writes []string
	// costly requests need the scope `costs` too.
	costly []string
}

const (
	forTenant = `{"tenant":"$tenant"}`
	ownMetric = `{"tenant":"$tenant","name":"own","aggregate":"count","description":"changed"}`
	// costMetric is new, and overCostMetric would replace one that reads costs.
	costMetric     = `{"tenant":"$tenant","name":"dear","aggregate":"count","where":"cost > 1"}`
	overCostMetric = `{"tenant":"$tenant","name":"outlay","aggregate":"count"}`
	oneReport      = `{"reports":[{"tenant":"$tenant","call_id":"done","disposition":"changed","at":"2026-03-02T10:00:00Z"}]}`
)

// rpcCases must have every RPC. Each is tried over gRPC, and over each of its REST routes.
var rpcCases = map[string]rpcCase{
	"IngestService.Report":        {scope: auth.Report, writes: []string{oneReport}},
	"IngestService.StreamReports": {scope: auth.Report, writes: []string{oneReport}},
	"IngestService.Flush":         {scope: auth.Report, writes: []string{`{"calls":[{"tenant":"$tenant","call_id":"done"}]}`}},

	"CallService.GetCall": {scope: auth.Read, reads: []string{
		`{"tenant":"$tenant","call_id":"done"}`, `{"tenant":"$tenant","call_id":"live"}`, `{"tenant":"$tenant","call_id":"done","attempt":2}`,
	}},
	"CallService.BatchGetCalls": {scope: auth.Read, reads: []string{`{"calls":[{"tenant":"$tenant","call_id":"done"},{"tenant":"$tenant","call_id":"live","attempt":2}]}`}},
	"CallService.ListCalls": {scope: auth.Read, reads: []string{
		`{"filter":{"tenant":"$tenant"}}`, `{"filter":{"tenant":"$tenant","call_id":"live"}}`, `{"filter":{"tenant":"$tenant","phone":"+15550100"}}`,
		`{"filter":{"tenant":"$tenant","provider_call_id":"leg"}}`, `{"filter":{"tenant":"$tenant","parent_call_id":"first"}}`,
	}, costly: []string{`{"filter":{"fields":{"currency":"CHF"}}}`}},
	"CallService.CountLiveCalls": {scope: auth.Read, reads: []string{forTenant}},
	// A watch has no answer until a call changes, so what it sends is checked by itself.
	"CallService.WatchCalls":  {scope: auth.Read, writes: []string{`{"filter":{"tenant":"$tenant"}}`}, costly: []string{`{"filter":{"fields":{"currency":"CHF"}}}`}},
	"CallService.ListChanges": {scope: auth.Read, reads: []string{forTenant}},

	"MetricsService.Query": {scope: auth.Read, reads: []string{
		`{"tenant":"$tenant","metrics":["calls"],"by":["tenant","campaign"],"source":"COUNTERS"}`,
		`{"tenant":"$tenant","metrics":["calls","own"],"where":"true || answered","by":["labels.plan"],"source":"FACTS"}`,
		`{"tenant":"$tenant","metrics":["shared"],"by":["campaign"],"since":"7d","source":"VIEW"}`,
		`{"tenant":"$tenant","metrics":["peak_concurrency"],"by":["campaign"],"since":"7d","source":"VIEW"}`,
	}, costly: []string{
		`{"metrics":["cost"]}`, `{"metrics":["outlay"]}`, `{"metrics":["calls"],"by":["currency"]}`,
		`{"metrics":["calls"],"where":"cost > 1"}`, `{"metrics":["calls"],"filter":{"currency":"CHF"}}`,
	}},
	"MetricsService.Funnel": {scope: auth.Read, reads: []string{forTenant}, costly: []string{`{"where":"cost > 1"}`, `{"filter":{"currency":"CHF"}}`}},
	"MetricsService.Compare": {scope: auth.Read, reads: []string{`{"tenant":"$tenant","rate":"connect_rate","by":"campaign"}`}, costly: []string{
		`{"rate":"cost > 1","by":"campaign"}`, `{"rate":"answered","by":"currency"}`, `{"rate":"answered","by":"campaign","where":"cost > 1"}`,
	}},
	"MetricsService.GetCatalog":  {scope: auth.Read, reads: []string{forTenant}},
	"MetricsService.ListMetrics": {scope: auth.Read, reads: []string{forTenant}},
	"MetricsService.PreviewMetric": {scope: auth.Read, reads: []string{
		`{"metric":{"tenant":"$tenant","aggregate":"count"},"query":{"by":["campaign"]}}`, `{"metric":{"aggregate":"count"},"query":{"tenant":"$tenant"}}`,
	}, costly: []string{`{"metric":` + costMetric + `}`}},
	"MetricsService.CreateMetric": {scope: auth.Metrics, writes: []string{`{"metric":{"tenant":"$tenant","name":"added","aggregate":"count"}}`}, costly: []string{`{"metric":` + costMetric + `}`}},
	"MetricsService.UpdateMetric": {scope: auth.Metrics, writes: []string{`{"metric":` + ownMetric + `}`, `{"metric":{"tenant":"$tenant","name":"shared","aggregate":"count"}}`}, costly: []string{`{"metric":` + overCostMetric + `}`}},
	"MetricsService.ApplyMetrics": {scope: auth.Metrics, writes: []string{`{"metrics":[` + ownMetric + `]}`}, costly: []string{`{"metrics":[` + costMetric + `]}`, `{"metrics":[` + overCostMetric + `]}`}},
	"MetricsService.DeleteMetric": {scope: auth.Metrics, writes: []string{`{"tenant":"$tenant","name":"own"}`, `{"tenant":"$tenant","name":"shared"}`}, costly: []string{`{"name":"outlay"}`}},
	"MetricsService.PlanViews":    {scope: auth.Admin, writes: []string{forTenant}},
	"MetricsService.ApplyViews":   {scope: auth.Admin, writes: []string{forTenant}},
	"MetricsService.RefreshViews": {scope: auth.Admin, writes: []string{forTenant}},
	"MetricsService.ListViews":    {scope: auth.Admin, reads: []string{forTenant}},

	"AdminService.CreateKey":       {scope: auth.Admin, writes: []string{forTenant}, costly: []string{`{"scopes":["costs"]}`}},
	"AdminService.ListKeys":        {scope: auth.Admin, reads: []string{forTenant}},
	"AdminService.RevokeKey":       {scope: auth.Admin, writes: []string{`{"id":"$key"}`}},
	"AdminService.CreateReadToken": {scope: auth.Admin, writes: []string{forTenant}, costly: []string{`{"costs":true}`}},
	"AdminService.CreateWebhook":   {scope: auth.Admin, writes: []string{`{"settings":{"tenant":"$tenant","provider":"bolna","public_url":"https://example.com"}}`}},
	"AdminService.ListWebhooks":    {scope: auth.Admin, reads: []string{forTenant}},
	"AdminService.RevokeWebhook":   {scope: auth.Admin, writes: []string{`{"id":"$hook"}`}},
	"BIService.CreateBILogin":      {scope: auth.Admin, writes: []string{`{"tenant":"$tenant","no_wait":true}`}, costly: []string{`{"costs":true,"no_wait":true}`}},
	"BIService.ListBILogins":       {scope: auth.Admin, reads: []string{forTenant}},
	"BIService.RevokeBILogin":      {scope: auth.Admin, writes: []string{`{"user":"$login","no_wait":true}`}},

	"OperatorService.WhoAmI":      {reads: []string{`{}`}},
	"OperatorService.ListTenants": {scope: auth.Read, operator: true, writes: []string{`{}`}},
	"OperatorService.GetPipeline": {scope: auth.Read, operator: true, writes: []string{`{}`}},
}

// pageCases must have every pattern of the HTTP listener that is not in notPages. Each has queries or forms to send.
var pageCases = map[string][]string{
	"GET /{$}":            {"by=campaign", "by=campaign&csv=breakdown", "by=campaign&metric=cost&csv=breakdown"},
	"GET /tiles":          {""},
	"GET /calls":          {"", "q=%2B15550100", "csv=calls"},
	"GET /call":           {"id=done", "id=live", "id=done&csv=turns"},
	"GET /compare":        {"by=campaign", "by=campaign&csv=comparison"},
	"GET /custom":         {"aggregate=count&by=campaign", "aggregate=sum&value=cost&by=campaign&csv=preview"},
	"GET /platform":       {"", "csv=usage", "csv=costs"},
	"POST /custom":        {"name=own&aggregate=count&description=changed&editing=on"},
	"POST /custom/delete": {"name=own&owner=$tenant"},
	"POST /sign-in":       {"key=$secret"},
}

// notPages are the other patterns, with where each is checked or why it need not be.
var notPages = map[string]string{
	"/v1/":                      "rpcCases",
	"POST /v1/reports":          "rpcCases",
	"/hooks/{provider}/{token}": "webhooksWriteOnlyTheirOwn",
	"GET /healthz":              "reads no key and no data",
	"GET /readyz":               "reads no key and no data",
	"GET /sign-in":              "reads no key and no data",
	"POST /sign-out":            "reads no key and no data",
	"GET /assets/{name}":        "reads no key and no data",
	"GET /{other}":              "reads no key and no data",
}
