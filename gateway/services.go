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

// ServeMetrics adds MetricsService, over gRPC and REST.
func (g *Gateway) ServeMetrics(service pb.MetricsServiceServer) error {
	pb.RegisterMetricsServiceServer(g, service)
	return routes.RegisterMetricsServiceHandler(context.Background(), g.rest, g.conn)
}

// ServeAdmin adds AdminService, over gRPC and REST.
func (g *Gateway) ServeAdmin(service pb.AdminServiceServer) error {
	pb.RegisterAdminServiceServer(g, service)
	return routes.RegisterAdminServiceHandler(context.Background(), g.rest, g.conn)
}

// ServeBI adds BIService, over gRPC and REST.
func (g *Gateway) ServeBI(service pb.BIServiceServer) error {
	pb.RegisterBIServiceServer(g, service)
	return routes.RegisterBIServiceHandler(context.Background(), g.rest, g.conn)
}

// ServeOperator adds OperatorService, over gRPC and REST.
func (g *Gateway) ServeOperator(service pb.OperatorServiceServer) error {
	pb.RegisterOperatorServiceServer(g, service)
	return routes.RegisterOperatorServiceHandler(context.Background(), g.rest, g.conn)
}
