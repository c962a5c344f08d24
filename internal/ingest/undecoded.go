package ingest

import (
	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// SetUndecoded hands the service the rejections of a gRPC codec, which has no other way to reach it: an
// error from a codec fails the whole call as INTERNAL. A rejection with no index refuses the request.
// They travel as the request's unknown fields, so the codec must drop those that came over the wire.
func SetUndecoded(req *pb.ReportRequest, rejected []*pb.Rejection) error {
	b, err := (&pb.ReportResponse{Rejected: rejected}).MarshalVT()
	req.ProtoReflect().SetUnknown(b)
	return err
}

// undecoded starts the response with what SetUndecoded was given.
func undecoded(req *pb.ReportRequest) (*pb.ReportResponse, error) {
	res := new(pb.ReportResponse)
	if err := res.UnmarshalVT(req.ProtoReflect().GetUnknown()); err != nil {
		return nil, err
	}
	for _, r := range res.Rejected {
		if r.Index == nil {
			return nil, problem.New(problem.Invalid, "the request %s", r.Message)
		}
	}
	return res, nil
}
