package gateway

import (
	"context"

	routes "github.com/callfold/callfold/gateway/internal/routes/callfold/v1"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// ServeAdmin adds AdminService, over gRPC and REST.
func (g *Gateway) ServeAdmin(service pb.AdminServiceServer) error {
	pb.RegisterAdminServiceServer(g, service)
	return routes.RegisterAdminServiceHandler(context.Background(), g.rest, g.conn)
}
