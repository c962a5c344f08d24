package cli

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/metrics"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type callsCommand struct {
	Get     callsGetCommand     `cmd:"" help:"Show one call, live or stored."`
	List    callsListCommand    `cmd:"" help:"List calls: live ones first, then stored ones, the latest first."`
	Watch   callsWatchCommand   `cmd:"" help:"Print calls as they change."`
	Changes callsChangesCommand `cmd:"" help:"Print ended and revised calls after a cursor."`

	Export callsExportCommand `cmd:"" help:"Print stored calls whole, the latest first, in a form that import reads back."`
}

// withCalls runs do with a client of the call service.
func (r *remote) withCalls(do func(pb.CallServiceClient) error) error {
	conn, err := r.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	return do(pb.NewCallServiceClient(conn))
}

type callsGetCommand struct {
	remote
	ID      string `arg:"" help:"The call's id."`
	Attempt uint32 `placeholder:"N" help:"Which attempt; the default is the last."`
	JSON    bool   `help:"Print the API's JSON."`
}

func (c *callsGetCommand) Run(ctx context.Context, term *Terminal) error {
	return c.withCalls(func(calls pb.CallServiceClient) error {
		found, err := calls.GetCall(ctx, &pb.GetCallRequest{Tenant: c.Tenant, CallId: c.ID, Attempt: c.Attempt})
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(term.Out, found)
		}
		return printTable(term.Out, nil, describeCall(found))
	})
}

// callFilter holds the flags that pick calls.
type callFilter struct {
	ID             string            `help:"Every attempt under this call id."`
	Phone          string            `placeholder:"NUMBER" help:"Calls from or to this number."`
	ProviderCallID string            `name:"provider-call-id" placeholder:"ID" help:"The carrier's id."`
	Parent         string            `placeholder:"ID" help:"The legs of this call."`
	Status         []string          `help:"Any of these statuses."`
	Agent          string            `help:"This agent's calls."`
	Campaign       string            `help:"This campaign's calls."`
	Field          map[string]string `mapsep:"none" placeholder:"NAME=VALUE" help:"Calls with this value, such as region=IN-MH or labels.plan=gold."`
	Since          string            `placeholder:"T" help:"Started at or after this date, RFC 3339 time, or age such as 7d."`
	Until          string            `placeholder:"T" help:"Started before this."`
	TZ             string            `name:"tz" default:"UTC" placeholder:"ZONE" help:"The zone of dates."`
}

func (f *callFilter) message(tenant string) (*pb.CallFilter, error) {
	m := &pb.CallFilter{
		Tenant: tenant, CallId: f.ID, Phone: f.Phone, ProviderCallId: f.ProviderCallID, ParentCallId: f.Parent, Fields: map[string]string{},
	}
	for name, value := range map[string]string{"agent": f.Agent, "campaign": f.Campaign} {
		if value != "" {
			m.Fields[name] = value
		}
	}
	maps.Copy(m.Fields, f.Field)
	for _, name := range f.Status {
		status := pb.Status_value[strings.ReplaceAll(strings.ToUpper(name), "-", "_")]
		if status == 0 {
			return nil, fmt.Errorf("there is no status %q; use one such as RINGING, IN_PROGRESS or COMPLETED", name)
		}
		m.Status = append(m.Status, pb.Status(status))
	}
	zone, err := metrics.Zone(f.TZ)
	if err != nil {
		return nil, fmt.Errorf("--tz: %w", err)
	}
	if m.Since, err = parseInstant("--since", f.Since, zone); err != nil {
		return nil, err
	}
	m.Until, err = parseInstant("--until", f.Until, zone)
	return m, err
}

// parseInstant reads a time as queries do. "" gives nil.
func parseInstant(flag, text string, zone *time.Location) (*timestamppb.Timestamp, error) {
	if text == "" {
		return nil, nil
	}
	t, err := metrics.ParseTime(text, zone, time.Now())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return timestamppb.New(t), nil
}

type callsListCommand struct {
	remote
	callFilter
	Live   bool `xor:"set" help:"Only calls whose outcome is not stored yet."`
	Stored bool `xor:"set" help:"Only calls that have a row."`
	Limit  uint `default:"50" help:"The most calls to print."`
	JSON   bool `help:"Print the API's JSON."`
}

func (c *callsListCommand) Run(ctx context.Context, term *Terminal) error {
	filter, err := c.message(c.Tenant)
	if err != nil {
		return err
	}
	req := &pb.ListCallsRequest{Filter: filter}
	if c.Live {
		req.Set = pb.CallSet_LIVE
	} else if c.Stored {
		req.Set = pb.CallSet_STORED
	}
	all := new(pb.ListCallsResponse)
	err = c.withCalls(func(calls pb.CallServiceClient) error {
		for uint(len(all.Calls)) < c.Limit {
			req.PageSize, req.PageToken = uint32(min(c.Limit-uint(len(all.Calls)), 1000)), all.NextPageToken
			page, err := calls.ListCalls(ctx, req)
			if err != nil {
				return err
			}
			if all.Calls, all.NextPageToken = append(all.Calls, page.Calls...), page.NextPageToken; page.NextPageToken == "" {
				break
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(term.Out, all)
	case all.NextPageToken != "":
		defer fmt.Fprintln(term.Err, "There may be more; raise --limit or narrow the filter.")
	}
	return printCalls(term, all.Calls)
}

type callsWatchCommand struct {
	remote
	callFilter
	JSON bool `help:"Print each call as a line of the API's JSON."`
}

func (c *callsWatchCommand) Run(ctx context.Context, term *Terminal) error {
	filter, err := c.message(c.Tenant)
	if err != nil {
		return err
	}
	err = c.withCalls(func(calls pb.CallServiceClient) error {
		stream, err := calls.WatchCalls(ctx, &pb.WatchCallsRequest{Filter: filter})
		if err != nil {
			return err
		}
		if header, _ := stream.Header(); header != nil { // otherwise Recv has the error
			fmt.Fprintln(term.Err, "Watching; Ctrl-C stops.")
		}
		for {
			change, err := stream.Recv()
			if err == nil && c.JSON {
				err = printJSON(term.Out, change.Call)
			} else if err == nil {
				_, err = fmt.Fprintln(term.Out, watchLine(change.Call, time.Now()))
			}
			if err != nil {
				return err
			}
		}
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // Ctrl-C is how a watch is meant to end
	}
	return err
}

type callsChangesCommand struct {
	remote
	Cursor string `help:"Where the last run stopped; the default is the beginning, and \"now\" the present end."`
	Limit  uint32 `default:"50" help:"The most calls to print, up to 1000."`
	JSON   bool   `help:"Print the API's JSON."`
}

func (c *callsChangesCommand) Run(ctx context.Context, term *Terminal) error {
	return c.withCalls(func(calls pb.CallServiceClient) error {
		page, err := calls.ListChanges(ctx, &pb.ListChangesRequest{Tenant: c.Tenant, Cursor: c.Cursor, PageSize: c.Limit})
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(term.Out, page)
		}
		defer fmt.Fprintf(term.Err, "Go on with --cursor %s\n", page.Cursor)
		return printCalls(term, page.Calls)
	})
}
