package gateway

import (
	"context"

	routes "github.com/callfold/callfold/gateway/internal/routes/callfold/v1"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// ServeCalls adds CallService, over gRPC and REST.
func (g *Gateway) ServeCalls(service pb.CallServiceServer) error {
	pb.RegisterCallServiceServer(g, service)
	return routes.RegisterCallServiceHandler(context.Background(), g.rest, g.conn)
}
