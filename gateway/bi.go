package gateway

import (
	"context"

	routes "github.com/callfold/callfold/gateway/internal/routes/callfold/v1"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// ServeBI adds BIService, over gRPC and REST.
func (g *Gateway) ServeBI(service pb.BIServiceServer) error {
	pb.RegisterBIServiceServer(g, service)
	return routes.RegisterBIServiceHandler(context.Background(), g.rest, g.conn)
}
