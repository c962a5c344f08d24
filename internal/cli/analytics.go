package cli

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// selection holds the flags that pick calls for a question.
type selection struct {
	Where string `placeholder:"EXPR" help:"Only calls that meet a CEL condition, such as 'answered && region == \"IN-MH\"'."`
	Since string `placeholder:"T" help:"Calls that started at or after a date, an RFC 3339 time or an age such as 7d."`
	Until string `placeholder:"T" help:"Calls that started before this."`
	TZ    string `name:"tz" placeholder:"ZONE" help:"The zone of dates and periods, such as Asia/Kolkata; UTC by default."`
}

type metricsMethod[Req, Res any] func(pb.MetricsServiceClient, context.Context, Req, ...grpc.CallOption) (Res, error)

// askMetrics makes one call to MetricsService.
func askMetrics[Req, Res any](ctx context.Context, r *remote, method metricsMethod[Req, Res], req Req) (res Res, err error) {
	conn, err := r.dial()
	if err != nil {
		return res, err
	}
	defer conn.Close()
	return method(pb.NewMetricsServiceClient(conn), ctx, req)
}

// metricsOutput holds the flags of a command that makes one call and prints its answer.
type metricsOutput struct {
	remote
	JSON bool `help:"Print JSON."`
}

// showAnswer makes one call to MetricsService, and prints the answer as JSON or else through show.
func showAnswer[Req any, Res proto.Message](ctx context.Context, term *Terminal, flags *metricsOutput, method metricsMethod[Req, Res], req Req, show func(*Terminal, Res) error) error {
	res, err := askMetrics(ctx, &flags.remote, method, req)
	if err != nil {
		return err
	} else if flags.JSON {
		return printJSON(term.Out, res)
	}
	return show(term, res)
}

// sourced is an answer that says where it came from.
type sourced interface {
	GetSource() pb.Source
	GetAsOf() *timestamppb.Timestamp
	GetLiveCalls() uint32
}

func printSource(term *Terminal, res sourced) {
	fmt.Fprintf(term.Err, "From %s, as of %s. Calls still live: %d.\n", res.GetSource(), res.GetAsOf().AsTime().Format(time.RFC3339), res.GetLiveCalls())
}

// noValue stands in a table for what is null or absent.
const noValue = "-"

func showShare(share *float64) string {
	if share == nil {
		return noValue
	}
	return fmt.Sprintf("%.1f%%", 100**share)
}
