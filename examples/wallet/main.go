// Wallet debits each ended call's cost exactly once, from the change feed.
//
// The feed may repeat a call, and shows it again when a late report changes its cost. So the wallet
// remembers what it charged for each call, debits the difference, and saves the cursor together with
// the charges. Here that is one file; in an application it is one database transaction.
//
//	. .callfold/env && go run ./examples/wallet -follow
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"time"

	"github.com/shopspring/decimal"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/client"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type ledger struct {
	Cursor  string
	Charges map[string]charge
}

type charge struct {
	Revision uint32
	Amount   decimal.Decimal
	Currency string
}

func main() {
	path := flag.String("ledger", "ledger.json", "where the cursor and the charges are kept")
	follow := flag.Bool("follow", false, "keep waiting for more calls")
	flag.Parse()
	if err := run(context.Background(), *path, *follow); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path string, follow bool) error {
	book := ledger{Charges: map[string]charge{}}
	saved, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(saved, &book)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	connection, err := client.New(client.Config{}) // the key needs the scopes `read` and `costs`
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close(ctx) }() // no report was sent, so none can be lost
	feed := pb.NewCallServiceClient(connection.Conn())

	for {
		page, err := feed.ListChanges(ctx, &pb.ListChangesRequest{Cursor: book.Cursor, PageSize: 1000})
		switch {
		case follow && status.Code(err) == codes.Unavailable:
			log.Print(err)
		case err != nil:
			return err
		default:
			if err := book.apply(page, path); err != nil {
				return err
			}
		}
		if !page.GetMore() {
			if !follow {
				return nil
			}
			time.Sleep(time.Second)
		}
	}
}

func (l *ledger) apply(page *pb.ListChangesResponse, path string) error {
	for _, call := range page.Calls {
		key := fmt.Sprintf("%q/%q/%d", call.Tenant, call.CallId, call.Attempt)
		before, now := l.Charges[key], charge{Revision: call.GetRevision(), Currency: call.Currency}
		if now.Revision <= before.Revision {
			continue
		}
		if call.Cost != "" && !call.GetVoid() {
			var err error
			if now.Amount, err = decimal.NewFromString(call.Cost); err != nil {
				return err
			}
		}
		if now.Currency != before.Currency {
			debit(call, before.Amount.Neg(), before.Currency)
			before.Amount = decimal.Zero
		}
		debit(call, now.Amount.Sub(before.Amount), now.Currency)
		l.Charges[key] = now
	}
	l.Cursor = page.Cursor

	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func debit(call *pb.Call, amount decimal.Decimal, currency string) {
	if !amount.IsZero() {
		fmt.Printf("debit %s %s %s for call %s\n", call.Tenant, amount, currency, call.CallId)
	}
}
