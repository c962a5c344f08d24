package gateway

import (
	"context"

	routes "github.com/callfold/callfold/gateway/internal/routes/callfold/v1"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// ServeOperator adds OperatorService, over gRPC and REST.
func (g *Gateway) ServeOperator(service pb.OperatorServiceServer) error {
	pb.RegisterOperatorServiceServer(g, service)
	return routes.RegisterOperatorServiceHandler(context.Background(), g.rest, g.conn)
}
