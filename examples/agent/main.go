// Agent reports one call the way a voice agent would, and prints what callfold made of it.
//
//	. .callfold/env && go run ./examples/agent
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/callfold/callfold/client"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	// The address and the key come from CALLFOLD_ADDR and CALLFOLD_API_KEY.
	calls, err := client.New(client.Config{OnError: func(err error) { log.Print(err) }})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, calls.Close(ctx)) }()

	id := rand.Text()
	for _, report := range []*pb.Report{
		{CallId: id, Status: pb.Status_DIALING, Direction: pb.Direction_OUTBOUND, To: "+12025550143", Campaign: "reminders"},
		{CallId: id, Status: pb.Status_IN_PROGRESS},
		{CallId: id, Turns: []*pb.Turn{{Index: new(uint32(0)), Role: "agent", Text: "Is Tuesday still good?", LatencyMs: new(640.0)}}},
		{CallId: id, Turns: []*pb.Turn{{Index: new(uint32(1)), Role: "user", Text: "Yes."}}},
		{CallId: id, Status: pb.Status_COMPLETED, Disposition: "confirmed", Cost: "0.0562", Currency: "USD"},
	} {
		// Report never waits, so it is safe in the audio loop. An error is no reason to drop the call.
		if err := calls.Report(report); err != nil {
			log.Print(err)
		}
	}
	if err := calls.Flush(ctx); err != nil {
		return err
	}

	call, err := pb.NewCallServiceClient(calls.Conn()).GetCall(ctx, &pb.GetCallRequest{CallId: id})
	if err != nil {
		return err
	}
	fmt.Printf("%s %s, %d turns, %s %s\n", id, call.GetStatus(), len(call.GetTurns()), call.GetCost(), call.GetCurrency())
	return nil
}
