package server_test

import (
	"net/http"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/callfold/callfold/internal/server/servertest"
)

func TestHealthNeedsNoKeyAndReflectionDoes(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	reflection := grpc_reflection_v1.File_grpc_reflection_v1_reflection_proto.Services().Get(0).Methods().Get(0)
	if got := overGRPC(t, e, reflection)(t.Context(), "", "{}")(); got.Code != codes.Unauthenticated {
		t.Errorf("reflection gave %v", got)
	}
	health, err := grpc_health_v1.NewHealthClient(e.Conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
	if code := rest(t, e, "", "GET", "/readyz", "", nil); code != http.StatusOK || health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("readyz %d, health %v, %v", code, health, err)
	}
	if queryOne[bool](t, postgres(t, e), "SELECT EXISTS (SELECT FROM callfold.api_keys k WHERE strpos(k::text, $1) > 0)", e.Key[len(e.Key)-20:]) {
		t.Error("a key is stored in clear")
	}
}
