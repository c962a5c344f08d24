package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/statecache"
)

type setAsideCommand struct {
	List    setAsideListCommand    `cmd:"" default:"withargs" help:"List them, with the reason."`
	Retry   setAsideRetryCommand   `cmd:"" help:"Have a server try them again now."`
	Discard setAsideDiscardCommand `cmd:"" help:"Drop the reports of one of them that are not stored yet, for good."`
}

type setAsideFlags struct {
	server.Redis
	Tenant string `placeholder:"NAME" help:"Only this tenant's calls."`
}

// with passes do the calls that are set aside and match the flags and, unless it is empty, the id.
func (f *setAsideFlags) with(ctx context.Context, id string, do func(*statecache.Cache, []statecache.Aside) error) error {
	if f.RedisURL == "" {
		return server.Unset("CALLFOLD_REDIS_URL")
	}
	cache, err := statecache.Open(statecache.Options{URL: f.RedisURL, Prefix: f.RedisPrefix, Marker: time.Second})
	if err != nil {
		return err
	}
	defer cache.Close()
	calls, err := cache.SetAside(ctx)
	if err != nil {
		return err
	}
	calls = slices.DeleteFunc(calls, func(a statecache.Aside) bool {
		return (f.Tenant != "" && a.Key.Tenant != f.Tenant) || (id != "" && a.Key.ID != id)
	})
	if id != "" && len(calls) == 0 {
		return fmt.Errorf("no call %q is set aside; `callfold set-aside list` shows those that are", id)
	}
	return do(cache, calls)
}

func asideKeys(calls []statecache.Aside) (keys []call.Key) {
	for _, a := range calls {
		keys = append(keys, a.Key)
	}
	return keys
}

type setAsideListCommand struct {
	setAsideFlags
	JSON bool `help:"Print JSON, one call a line."`
}

type asideJSON struct {
	Tenant  string    `json:"tenant"`
	CallID  string    `json:"call_id"`
	Attempt uint32    `json:"attempt"`
	Since   time.Time `json:"since"`
	Reason  string    `json:"reason"`
}

func (c *setAsideListCommand) Run(ctx context.Context, term *Terminal) error {
	return c.with(ctx, "", func(_ *statecache.Cache, calls []statecache.Aside) error {
		var rows [][]string
		for _, a := range calls {
			since := a.Since.UTC()
			if !c.JSON {
				rows = append(rows, []string{a.Key.Tenant, a.Key.ID, strconv.Itoa(int(a.Key.Attempt)), since.Format(time.RFC3339), a.Reason})
			} else if err := printResult(term.Out, asideJSON{a.Key.Tenant, a.Key.ID, a.Key.Attempt, since, a.Reason}); err != nil {
				return err
			}
		}
		if len(calls) == 0 {
			fmt.Fprintln(term.Err, "No call is set aside.")
		}
		if len(rows) == 0 {
			return nil
		}
		return printTable(term.Out, []string{"tenant", "call id", "attempt", "since", "reason"}, rows)
	})
}

type setAsideRetryCommand struct {
	setAsideFlags
	ID string `arg:"" optional:"" help:"Only this call."`
}

func (c *setAsideRetryCommand) Run(ctx context.Context, term *Terminal) error {
	return c.with(ctx, c.ID, func(cache *statecache.Cache, calls []statecache.Aside) error {
		if err := cache.Retry(ctx, asideKeys(calls), time.Now()); err != nil {
			return err
		}
		_, err := fmt.Fprintf(term.Out, "Calls due again: %d. Those that still fail stay in `callfold set-aside list`.\n", len(calls))
		return err
	})
}

type setAsideDiscardCommand struct {
	setAsideFlags
	ID string `arg:"" help:"The call."`
}

func (c *setAsideDiscardCommand) Run(ctx context.Context, term *Terminal) error {
	if c.ID == "" || c.Tenant == "" {
		return errors.New("name the call's id and its --tenant")
	}
	return c.with(ctx, c.ID, func(cache *statecache.Cache, calls []statecache.Aside) error {
		if err := cache.Discard(ctx, asideKeys(calls), time.Now()); err != nil {
			return err
		}
		_, err := fmt.Fprintf(term.Out, "Dropped the waiting reports of call %q.\n", c.ID)
		return err
	})
}
