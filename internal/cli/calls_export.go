package cli

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/callfold/callfold/internal/importer"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type callsExportCommand struct {
	remote
	callFilter
	Format string `enum:"csv,jsonl" default:"csv" help:"csv or jsonl."`
}

// exportPage bounds the calls that are held at once, each of which can have a long conversation.
const exportPage = 500

func (c *callsExportCommand) Run(ctx context.Context, term *Terminal) error {
	filter, err := c.message(c.Tenant)
	if err != nil {
		return err
	}
	out, exported := importer.NewExporter(term.Out, c.Format), 0
	err = c.withCalls(func(calls pb.CallServiceClient) error {
		group, ctx := errgroup.WithContext(ctx)
		pages := make(chan []*pb.Call, 1)
		group.Go(func() error {
			defer close(pages)
			return wholeCalls(ctx, calls, filter, pages)
		})
		group.Go(func() error {
			for page := range pages {
				for _, call := range page {
					if err := out.Write(call); err != nil {
						return err
					}
				}
				exported += len(page)
			}
			return nil
		})
		return group.Wait()
	})
	if err != nil {
		return err
	}
	defer fmt.Fprintf(term.Err, "Calls exported: %d.\n", exported)
	return out.Flush()
}

// wholeCalls fetches each page of a listing again, since a listing leaves out conversations and configs.
func wholeCalls(ctx context.Context, calls pb.CallServiceClient, filter *pb.CallFilter, pages chan<- []*pb.Call) error {
	list := &pb.ListCallsRequest{Filter: filter, Set: pb.CallSet_STORED, PageSize: exportPage}
	for {
		page, err := calls.ListCalls(ctx, list)
		if err != nil {
			return err
		}
		get := new(pb.BatchGetCallsRequest)
		for _, c := range page.Calls {
			get.Calls = append(get.Calls, &pb.CallRef{Tenant: c.Tenant, CallId: c.CallId, Attempt: c.Attempt})
		}
		if len(get.Calls) > 0 {
			whole, err := calls.BatchGetCalls(ctx, get)
			if err != nil {
				return err
			}
			select {
			case pages <- whole.Calls:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if list.PageToken = page.NextPageToken; list.PageToken == "" {
			return nil
		}
	}
}
