// Package faults breaks real callfold processes, stores and connections under load, and then checks that
// every acknowledged report is in its call's one row and is counted once. It starts all that it breaks.
package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callfold/callfold/internal/wait"
)

// Setup says how to run the processes under test.
type Setup struct {
	// Dir holds the stores' data and the gateways' logs.
	Dir string
	// Serve is the command that runs `callfold serve`, which is configured through the environment.
	Serve    []string
	Gateways int
	Progress io.Writer
}

// Options describes a run. The seed fixes the reports and the order and length of the faults, but not
// what each process is doing when one strikes.
type Options struct {
	Setup
	Seed   uint64
	Faults int
	// Reports is the least that are sent, at Rate a second. Traffic goes on for as long as faults do.
	Reports, Rate int
	// Hold is the mean time that a fault lasts.
	Hold time.Duration
	// Break switches off a safeguard, to show that the run then fails.
	Break Safeguard
}

// A Safeguard is something that the promise rests on.
type Safeguard string

const (
	// AppendOnly is Redis writing to disk before it replies.
	AppendOnly Safeguard = "append-only"
	// ShipmentLookup is looking up what a shipment's earlier tries left in ClickHouse before sending it again.
	ShipmentLookup Safeguard = "shipment-lookup"
)

// Result is what a run did and found.
type Result struct {
	Seed     uint64 `json:"seed"`
	Gateways int    `json:"gateways"`
	// Faults counts each kind by name.
	Faults map[string]int `json:"faults"`
	Calls  int            `json:"calls"`
	// Reports were acknowledged, and Retries is how many batches had to be sent again.
	Reports int64   `json:"reports"`
	Retries int64   `json:"retries"`
	Seconds float64 `json:"seconds"`
	// Problems is empty if the promise held.
	Problems []string `json:"problems"`
}

// roundFaults is how many faults pass between checks. What a fault loses or doubles stays so, and a
// check needs traffic to stop, so checking after each would only leave less load for the next.
const roundFaults = 20

// Run returns an error only if it could not carry out the faults. It stops at the first check that finds a problem.
func Run(ctx context.Context, opts Options) (_ Result, err error) {
	if opts.Faults < 1 || opts.Reports < 1 || opts.Rate < 1 || opts.Hold <= 0 {
		return Result{}, errors.New("faults, reports, rate and hold must be above 0")
	}
	r, err := startRig(ctx, opts.Setup, true)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, r.stop()) }()
	if err := r.disable(ctx, opts.Break); err != nil {
		return Result{}, err
	}

	began := time.Now()
	result := Result{Seed: opts.Seed, Gateways: opts.Gateways, Faults: map[string]int{}, Problems: []string{}}
	plan, totals := newPlan(opts), map[string]tally{}
	for done := 0; done < opts.Faults && len(result.Problems) == 0; {
		steps, faults := plan.next(min(roundFaults, opts.Faults-done))
		traffic := newTraffic(opts.Seed, done, opts.Rate/2)
		if err := r.round(ctx, steps, traffic, (opts.Reports*faults+opts.Faults-1)/opts.Faults, opts.Rate); err != nil {
			return result, err
		}
		for _, step := range steps {
			for _, f := range step {
				result.Faults[f.name]++
			}
		}
		if result.Problems, err = r.verify(ctx, traffic, totals); err != nil {
			return result, err
		}
		done += faults
		result.Calls += len(traffic.want)
		result.Reports, result.Retries, result.Seconds = r.acked.Load(), r.retries.Load(), time.Since(began).Seconds()
		fmt.Fprintf(r.Progress, "%d of %d faults, %d reports, %d problems, %.0f s\n", done, opts.Faults, result.Reports, len(result.Problems), result.Seconds)
	}
	return result, nil
}

// round sends at least quota reports, spreads the steps over them, and then ends every call.
func (r *rig) round(ctx context.Context, steps []step, t *traffic, quota, rate int) error {
	before := r.acked.Load()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.send(ctx, t.reports, rate, t.ending.Load) })
	group.Go(func() error {
		for i := 0; ; i++ {
			share := int64(quota * (i + 1) / (len(steps) + 1))
			err := await(ctx, "reports to be acknowledged", func() bool { return r.acked.Load()-before >= share })
			if err != nil || i == len(steps) {
				t.ending.Store(true)
				return err
			}
			striking, ctx := errgroup.WithContext(ctx)
			for _, f := range steps[i] {
				striking.Go(func() error {
					if err := f.strike(ctx, r, f.dice); err != nil {
						return fmt.Errorf("%s: %w", f.name, err)
					}
					return nil
				})
			}
			if err := striking.Wait(); err != nil {
				return err
			}
		}
	})
	return group.Wait()
}

// A step is faults that strike together: one at a store and, now and then, one at a gateway.
type step []fault

type fault struct {
	kind
	dice dice
}

// dice holds the seed's choices for one fault.
type dice struct {
	hold time.Duration
	pick int
}

// A plan deals kinds from shuffled decks, so that a short run meets each of them.
type plan struct {
	opts             Options
	random           *rand.Rand
	stores, gateways []kind
	// Every so many steps, a gateway is struck too.
	steps, gatewayEvery int
}

func newPlan(opts Options) *plan {
	p := &plan{opts: opts, random: rand.New(rand.NewPCG(opts.Seed, 0))}
	// In proportion, a run of as many faults as there are kinds has each once.
	p.gatewayEvery = (len(storeKinds) + len(gatewayKinds) - 1) / len(gatewayKinds)
	if opts.Faults >= 5*roundFaults {
		p.gateways, p.gatewayEvery = []kind{freezeGateway}, 2
	}
	return p
}

func (p *plan) next(faults int) (steps []step, dealt int) {
	for dealt < faults {
		s := step{p.deal(&p.stores, storeKinds)}
		if exposing, ok := exposes[p.opts.Break]; ok {
			s[0].kind = exposing
		} else if p.steps%p.gatewayEvery == 0 && dealt+1 < faults {
			s = append(s, p.deal(&p.gateways, gatewayKinds))
		}
		p.steps++
		steps, dealt = append(steps, s), dealt+len(s)
	}
	return steps, dealt
}

func (p *plan) deal(deck *[]kind, all []kind) fault {
	if len(*deck) == 0 {
		for _, i := range p.random.Perm(len(all)) {
			*deck = append(*deck, all[i])
		}
	}
	f := fault{(*deck)[0], dice{time.Duration((0.5 + p.random.Float64()) * float64(p.opts.Hold)), p.random.IntN(1 << 30)}}
	*deck = (*deck)[1:]
	return f
}

const (
	// patience is how long anything may take to recover, on a busy machine.
	patience = 2 * time.Minute
	poll     = 20 * time.Millisecond
)

var errImpatient = errors.New("gave up waiting")

func await(ctx context.Context, what string, done func() bool) error {
	for deadline := time.Now().Add(patience); !done(); {
		if time.Now().After(deadline) {
			return fmt.Errorf("%w for %s after %s", errImpatient, what, patience)
		}
		if err := wait.For(ctx, poll); err != nil {
			return err
		}
	}
	return nil
}
