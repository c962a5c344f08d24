version: v2
plugins:
  - local: [go, tool, -modfile=tools/go.mod, protoc-gen-go]
    out: proto
    opt: paths=source_relative
  - local: [go, tool, -modfile=tools/go.mod, protoc-gen-go-grpc]
    out: proto
    opt: [paths=source_relative, require_unimplemented_servers=false]
  - local: [go, tool, -modfile=tools/go.mod, protoc-gen-go-vtproto]
    out: proto
    opt: [paths=source_relative, features=marshal+unmarshal+size]
  - local: [go, tool, -modfile=tools/go.mod, protoc-gen-grpc-gateway]
    out: gateway/internal/routes
    opt: [paths=source_relative, standalone=true, grpc_api_configuration=proto/routes.yaml]
  - local: [go, tool, -modfile=tools/go.mod, protoc-gen-openapiv2]
    out: proto
    strategy: all
    opt:
      - grpc_api_configuration=proto/routes.yaml
      - allow_merge=true
      - merge_file_name=openapi
      - json_names_for_fields=false
      - openapi_configuration=proto/openapi.yaml
