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
