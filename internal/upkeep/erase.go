package upkeep

import (
	"context"
	"slices"
	"time"

	"github.com/callfold/callfold/finalizer"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
	"github.com/callfold/callfold/statecache"
)

// eraseBatch bounds one transaction.
const eraseBatch = 500

// Erased counts what an erasure changed.
type Erased struct {
	// Calls were live or had a row, and Retired ones were only in ClickHouse.
	Calls   int   `json:"calls"`
	Retired int   `json:"retired_calls"`
	Configs int64 `json:"configs"`
}

// Erase removes a person from a tenant's calls in all three stores, and leaves every counter as it was.
// After an error, a repeat does what is left.
func (k *Keeper) Erase(ctx context.Context, cache *statecache.Cache, tenant, number string) (result Erased, err error) {
	filter, err := personFilter(tenant, number)
	if err != nil {
		return result, err
	}
	err = k.alone(ctx, func(ctx context.Context) error {
		if state, err := k.store.UpkeepState(ctx); err != nil {
			return err
		} else if !state.RebuiltUntil.IsZero() {
			return problem.New(problem.Conflict, "a rebuild that was interrupted holds a second copy of the facts; finish or abort it with `callfold rebuild`, then erase")
		}
		keys, err := k.callsOf(ctx, cache, filter)
		if err != nil {
			return err
		}
		e, err := k.store.BeginErasure(ctx, tenant, filter.Phone, keys)
		if err != nil {
			return err
		}
		for chunk := range slices.Chunk(keys, eraseBatch) {
			n, err := k.eraseRows(ctx, cache, chunk, filter.Phone, e.Pseudonym)
			if result.Calls += n; err != nil {
				return err
			}
		}
		if result.Configs, err = k.store.DropUnusedConfigs(ctx, tenant); err != nil {
			return err
		}
		if result.Retired, err = k.eraseFacts(ctx, e, filter.Phone); err != nil {
			return err
		}
		return k.store.EndErasure(ctx, e)
	})
	return result, err
}

// CallsOf returns the live and stored calls that Erase would change.
func (k *Keeper) CallsOf(ctx context.Context, cache *statecache.Cache, tenant, number string) ([]call.Key, error) {
	filter, err := personFilter(tenant, number)
	if err != nil {
		return nil, err
	}
	return k.callsOf(ctx, cache, filter)
}

func personFilter(tenant, number string) (*call.Filter, error) {
	if err := call.CheckID("the tenant", tenant); err != nil || number == "" {
		return nil, problem.New(problem.Invalid, "an erasure needs a tenant and a phone number")
	}
	return call.NewFilter(tenant, &pb.CallFilter{Phone: number})
}

// callsOf looks in Redis first, since a report leaves it only once it is in its row.
func (k *Keeper) callsOf(ctx context.Context, cache *statecache.Cache, filter *call.Filter) (keys []call.Key, err error) {
	seen := map[call.Key]bool{}
	add := func(key call.Key) {
		if !seen[key] {
			seen[key], keys = true, append(keys, key)
		}
	}
	err = cache.EachPending(ctx, filter.Tenant, func(entries []statecache.Entry) error {
		for i := range entries {
			if log, err := entries[i].Log(); err == nil && log.State.Involves(filter.Phone) {
				add(entries[i].Key)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for after := (*records.Position)(nil); ; {
		page, err := k.store.List(ctx, filter, after, records.Brief, eraseBatch)
		if err != nil || len(page) == 0 {
			return keys, err
		}
		for _, r := range page {
			add(r.Key)
		}
		last := page[len(page)-1]
		after = &records.Position{StartedAt: last.Call().StartedAt.AsTime(), Key: last.Key}
	}
}

// eraseRows moves the calls' logs into their rows, erased. A live call so gets a row early, which is what
// keeps the erasure while its reports go on coming.
func (k *Keeper) eraseRows(ctx context.Context, cache *statecache.Cache, keys []call.Key, phone, pseudonym string) (erased int, err error) {
	now := time.Now()
	entries, err := cache.Read(ctx, keys)
	if err != nil {
		return 0, err
	}
	settlements := make([]statecache.Settlement, len(keys))
	for i := range entries {
		settlements[i].Entry = &entries[i]
		if settlements[i].Log, err = entries[i].Log(); err != nil {
			return 0, err
		}
	}
	decide := func(i int, stored *call.Record) *call.Record {
		s := &settlements[i]
		next, news := call.Fold(keys[i], stored, s.Log)
		if next == nil {
			return nil
		}
		if next.State.Involves(phone) {
			next, news, erased = next.Erase(phone, pseudonym), true, erased+1
		}
		if s.Decision = (call.Decision{Record: next, Write: true}); !call.Final(next.Status()) {
			s.Decision.Wake = now // a server sets the next time by its own policy
		}
		if !news {
			return nil
		}
		return next
	}
	if _, err := k.store.Write(ctx, records.Write{Keys: keys, Decide: decide, Configs: cache.Configs, Now: now, Due: now}); err != nil {
		return 0, err
	}
	return erased, cache.Settle(ctx, settlements, now)
}

// eraseFacts rewrites the earlier revisions of erased calls, which stay on disk until a merge, and the
// facts of calls whose rows were dropped. It returns how many of the latter there were.
func (k *Keeper) eraseFacts(ctx context.Context, e *records.Erasure, phone string) (retired int, err error) {
	if _, err := k.prepare(ctx, false); err != nil {
		return 0, err
	}
	if err := finalizer.Drain(ctx, k.store, k.views); err != nil {
		return 0, err
	}
	person, found, err := k.views.FindPerson(ctx, e.Tenant, phone, e.Contact)
	if err != nil {
		return 0, err
	}
	var keys []call.Key
	seen := map[call.Key]bool{}
	for chunk := range slices.Chunk(append(found, e.Calls...), eraseBatch) {
		rows, err := k.store.Get(ctx, chunk, records.Brief)
		if err != nil {
			return 0, err
		}
		for i, r := range rows {
			// The facts of any other row, such as a call that has ended since, must go on agreeing with it.
			if seen[chunk[i]] || (r != nil && !r.State.Erased()) {
				continue
			}
			if seen[chunk[i]], keys = true, append(keys, chunk[i]); r == nil {
				retired++
			}
		}
	}
	return retired, k.views.ErasePerson(ctx, person, keys, e.Pseudonym, e.Alias)
}
