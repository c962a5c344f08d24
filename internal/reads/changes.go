package reads

import (
	"context"

	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// ListChanges returns ended and revised calls after a cursor.
func (s *Calls) ListChanges(ctx context.Context, req *pb.ListChangesRequest) (*pb.ListChangesResponse, error) {
	p, filter, err := authorize(ctx, &pb.CallFilter{Tenant: req.Tenant})
	if err != nil {
		return nil, err
	}
	size, err := pageSize(req.PageSize)
	if err != nil {
		return nil, err
	}
	after, err := s.changeCursor(ctx, req.Cursor)
	if err != nil {
		return nil, err
	}
	changed, next, more, err := s.store.Changes(ctx, filter.Tenant, after, size)
	if err != nil {
		return nil, err
	}
	res := &pb.ListChangesResponse{Cursor: encodeToken(tokenChange, encodePlace(next.Seq, next.Key)), More: more}
	for _, r := range changed {
		res.Calls = append(res.Calls, show(p, brief(r.Call())))
	}
	return res, nil
}

func (s *Calls) changeCursor(ctx context.Context, token string) (cursor records.ChangeCursor, err error) {
	switch token {
	case "":
		return cursor, nil
	case "now":
		return s.store.ChangesEnd(ctx)
	}
	kind, place, err := decodeToken("cursor", token)
	if err != nil || kind != tokenChange {
		return cursor, badToken("cursor")
	}
	cursor.Seq, cursor.Key, err = decodePlace("cursor", place)
	return cursor, err
}
