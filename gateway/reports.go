package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	routes "github.com/callfold/callfold/gateway/internal/routes/callfold/v1"
	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/reportjson"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// ServeIngest adds IngestService, over gRPC and REST.
func (g *Gateway) ServeIngest(service pb.IngestServiceServer) error {
	pb.RegisterIngestServiceServer(g, service)
	// The generated route would drop an unknown status in silence, and fail a whole batch for one bad report.
	g.Handle("POST /v1/reports", allowOrigins(g.opts.Origins, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := g.report(service, r)
		if err != nil {
			g.writeError(w, r, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // a client that has gone will send the batch again
	})))
	return routes.RegisterIngestServiceHandler(context.Background(), g.rest, g.conn)
}

func (g *Gateway) report(service pb.IngestServiceServer, r *http.Request) ([]byte, error) {
	p, err := g.opts.Authenticate(r.Context(), r.Header.Get("Authorization"))
	if err != nil {
		return nil, err
	}
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	req, undecoded, err := reportjson.DecodeBatch(body)
	if err != nil {
		return nil, err
	}
	res, err := service.Report(auth.With(r.Context(), p), req)
	if err != nil {
		return nil, err
	}
	res.Rejected = append(res.Rejected, undecoded...)
	slices.SortFunc(res.Rejected, func(a, b *pb.Rejection) int { return cmp.Compare(a.GetIndex(), b.GetIndex()) })
	return apiJSON.Marshal(res)
}

// presizeBytes is as far as a Content-Length is believed before the bytes have come.
const presizeBytes = 1 << 20

func readBody(r *http.Request) ([]byte, error) {
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), presizeBytes)+bytes.MinRead))
	_, err := body.ReadFrom(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, problem.New(problem.Invalid, "a request is at most %d bytes; send several", tooLarge.Limit)
	} else if err != nil {
		return nil, problem.New(problem.Invalid, "the request's body was cut short")
	}
	return body.Bytes(), nil
}
