# The REST routes. POST /v1/reports is listed for the OpenAPI file; gateway/ serves it with its own decoder.
type: google.api.Service
config_version: 3
http:
  rules:
    - {selector: callfold.v1.IngestService.Report, post: /v1/reports, body: "*"}
    - {selector: callfold.v1.IngestService.Flush, post: "/v1/reports:flush", body: "*"}
    - {selector: callfold.v1.CallService.GetCall, get: "/v1/calls/{call_id}"}
    - {selector: callfold.v1.CallService.BatchGetCalls, post: "/v1/calls:batchGet", body: "*"}
    - {selector: callfold.v1.CallService.ListCalls, get: /v1/calls}
    - {selector: callfold.v1.CallService.CountLiveCalls, get: "/v1/calls:countLive"}
    - {selector: callfold.v1.CallService.WatchCalls, get: "/v1/calls:watch"}
    - {selector: callfold.v1.CallService.ListChanges, get: /v1/changes}
    - {selector: callfold.v1.OperatorService.WhoAmI, get: /v1/whoami}
    - {selector: callfold.v1.OperatorService.ListTenants, get: /v1/tenants}
    - {selector: callfold.v1.OperatorService.GetPipeline, get: /v1/pipeline}
    - {selector: callfold.v1.MetricsService.Query, post: /v1/query, body: "*", additional_bindings: [{get: /v1/query}]}
    - {selector: callfold.v1.MetricsService.Funnel, post: /v1/funnel, body: "*", additional_bindings: [{get: /v1/funnel}]}
    - {selector: callfold.v1.MetricsService.Compare, post: /v1/compare, body: "*", additional_bindings: [{get: /v1/compare}]}
    - {selector: callfold.v1.MetricsService.GetCatalog, get: /v1/catalog}
    - {selector: callfold.v1.MetricsService.CreateMetric, post: /v1/metrics, body: metric}
    - {selector: callfold.v1.MetricsService.ListMetrics, get: /v1/metrics}
    - {selector: callfold.v1.MetricsService.UpdateMetric, put: "/v1/metrics/{metric.name}", body: metric}
    - {selector: callfold.v1.MetricsService.DeleteMetric, delete: "/v1/metrics/{name}"}
    - {selector: callfold.v1.MetricsService.ApplyMetrics, post: "/v1/metrics:apply", body: "*"}
    - {selector: callfold.v1.MetricsService.PreviewMetric, post: "/v1/metrics:preview", body: "*"}
    - {selector: callfold.v1.MetricsService.PlanViews, get: "/v1/views:plan"}
    - {selector: callfold.v1.MetricsService.ApplyViews, post: "/v1/views:apply", body: "*"}
    - {selector: callfold.v1.MetricsService.ListViews, get: /v1/views}
    - {selector: callfold.v1.MetricsService.RefreshViews, post: "/v1/views:refresh", body: "*"}
    - {selector: callfold.v1.AdminService.CreateKey, post: /v1/keys, body: "*"}
    - {selector: callfold.v1.AdminService.ListKeys, get: /v1/keys}
    - {selector: callfold.v1.AdminService.RevokeKey, delete: "/v1/keys/{id}"}
    - {selector: callfold.v1.AdminService.CreateReadToken, post: /v1/tokens, body: "*"}
    - {selector: callfold.v1.AdminService.CreateWebhook, post: /v1/webhooks, body: "*"}
    - {selector: callfold.v1.AdminService.ListWebhooks, get: /v1/webhooks}
    - {selector: callfold.v1.AdminService.RevokeWebhook, delete: "/v1/webhooks/{id}"}
    - {selector: callfold.v1.BIService.CreateBILogin, post: /v1/bi/logins, body: "*"}
    - {selector: callfold.v1.BIService.ListBILogins, get: /v1/bi/logins}
    - {selector: callfold.v1.BIService.RevokeBILogin, delete: "/v1/bi/logins/{user}"}
