package server_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/server/servertest"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// methods lists every RPC of the API, so that a new one is checked without being named here.
func methods() (all []protoreflect.MethodDescriptor) {
	protoregistry.GlobalFiles.RangeFilesByPackage("callfold.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for list, j := file.Services().Get(i).Methods(), 0; j < list.Len(); j++ {
				all = append(all, list.Get(j))
			}
		}
		return true
	})
	return all
}

// invoke sends one request to any kind of method, and returns the first answer.
func invoke(e *servertest.Env, key string, m protoreflect.MethodDescriptor, req *dynamicpb.Message) (*dynamicpb.Message, error) {
	stream, err := e.Conn.NewStream(e.As(key), &grpc.StreamDesc{ServerStreams: true}, "/"+string(m.Parent().FullName())+"/"+string(m.Name()))
	if err != nil {
		return nil, err
	}
	_ = stream.SendMsg(req) // its error comes from RecvMsg
	res := dynamicpb.NewMessage(m.Output())
	return res, stream.RecvMsg(res)
}

func TestNothingButHealthWorksWithoutAKey(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	reflection := grpc_reflection_v1.File_grpc_reflection_v1_reflection_proto.Services().Get(0).Methods().Get(0)
	for _, m := range append(methods(), reflection) {
		for _, key := range []string{"", e.Key + "x"} {
			_, err := invoke(e, key, m, dynamicpb.NewMessage(m.Input()))
			wantCode(t, string(m.FullName()), err, codes.Unauthenticated)
		}
	}
	for _, route := range []string{"POST /v1/reports", "GET /v1/calls", "GET /v1/calls/c", "GET /v1/calls:watch", "GET /v1/changes"} {
		method, path, _ := strings.Cut(route, " ")
		if code := rest(t, e, "", method, path, "{}", nil); code != http.StatusUnauthorized {
			t.Errorf("%s answered %d", route, code)
		}
	}
	health, err := grpc_health_v1.NewHealthClient(e.Conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
	if code := rest(t, e, "", "GET", "/readyz", "", nil); code != http.StatusOK || health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("readyz %d, health %v, %v", code, health, err)
	}
	if queryOne[bool](t, postgres(t, e), "SELECT EXISTS (SELECT FROM callfold.api_keys k WHERE strpos(k::text, $1) > 0)", e.Key[len(e.Key)-20:]) {
		t.Error("a key is stored in clear")
	}
}

func TestAKeyReachesOnlyItsTenantAndScopes(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	const priced = `"cost":"1","costs":{"llm":"1"},"currency":"USD",`
	e.SendAndWait(report("done", 0, priced+`"status":"BUSY"`), report("live", 0, priced+`"status":"RINGING"`))
	stranger, reporter, reader := e.NewKey("other", auth.Scopes...), e.NewKey(servertest.Tenant, auth.Report), e.NewKey(servertest.Tenant, auth.Read)

	for _, id := range []string{"done", "live"} {
		_, err := e.Calls.GetCall(e.As(stranger), &pb.GetCallRequest{CallId: id})
		wantCode(t, "another tenant's call", err, codes.NotFound)
		_, err = e.Calls.GetCall(e.As(stranger), &pb.GetCallRequest{CallId: id, Tenant: servertest.Tenant})
		wantCode(t, "naming another tenant", err, codes.PermissionDenied)
		_, err = e.Calls.GetCall(e.As(reporter), &pb.GetCallRequest{CallId: id})
		wantCode(t, "reading without the scope", err, codes.PermissionDenied)
		_, err = e.Calls.GetCall(e.As(e.PlatformKey), &pb.GetCallRequest{CallId: id})
		wantCode(t, "a platform key with no tenant", err, codes.InvalidArgument)
	}
	if ids := list(t, e, stranger, ""); len(ids) > 0 {
		t.Errorf("another tenant listed %q", ids)
	}
	if res, err := e.Calls.CountLiveCalls(e.As(stranger), new(pb.CountLiveCallsRequest)); err != nil || res.GetTotal() != 0 {
		t.Errorf("another tenant counted %v, %v", res, err)
	}
	_, err := e.Ingest.Report(e.As(reader), &pb.ReportRequest{Reports: []*pb.Report{report("c", 0, "")}})
	wantCode(t, "reporting without the scope", err, codes.PermissionDenied)

	for _, path := range []string{"/v1/calls/done", "/v1/calls/live", "/v1/calls", "/v1/changes"} {
		for key, want := range map[string]bool{reader: false, e.Key: true} {
			var answer json.RawMessage
			rest(t, e, key, "GET", path, "", &answer)
			if text := string(answer); !strings.Contains(text, "call_id") || (strings.Contains(text, "cost") || strings.Contains(text, "USD")) != want {
				t.Errorf("%s with costs %v gave %s", path, want, text)
			}
		}
	}
	_, err = e.Calls.ListCalls(e.As(reader), &pb.ListCallsRequest{Filter: &pb.CallFilter{Fields: map[string]string{"currency": "USD"}}})
	wantCode(t, "filtering on currency without the scope", err, codes.PermissionDenied)
}
