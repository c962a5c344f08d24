// Package workload makes up the traffic of a voice platform from a seed: the reports of each call, when
// they are sent, and what the call must come out as. It does no I/O, and shares no code with the fold
// that it is used to check.
package workload

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sort"
	"strconv"
	"strings"
	"time"
)

// Kind says who reports on a call, and how its turns are sent.
type Kind string

// The workloads.
const (
	// Lifecycle sends a call's turns all at once, with its recording URL.
	Lifecycle Kind = "lifecycle"
	// Conversation sends each turn as it happens.
	Conversation Kind = "conversation"
	// Carrier is Conversation, with the carrier's webhooks reporting each status too.
	Carrier Kind = "carrier"
)

// A Spec describes traffic. Equal specs give equal reports.
type Spec struct {
	Kind Kind
	Seed uint64
	// Start is when call 0 is queued. The others follow at CallsPerSecond.
	Start          time.Time
	CallsPerSecond float64
	// Tenants is how many tenants share the calls. They are named TenantPrefix-1 and up, largest
	// first; a lone one is named TenantPrefix.
	Tenants      int
	TenantPrefix string
	// AnswerRate is the share of calls that are answered, and MeanTalk how long those talk.
	AnswerRate float64
	MeanTalk   time.Duration
	// FixedTalk makes every answered call talk for exactly MeanTalk.
	FixedTalk bool
	// TurnEvery is the time between turns. With 0 there are none.
	TurnEvery time.Duration
	// Demo makes the calls worth looking at: people's sentences, more fields, and differences to find.
	Demo bool
}

// Default returns the traffic that published figures are measured on. Its rate, about 7,000 reports a
// second of Conversation, is the peak of a platform that carries 15 million minutes a day.
func Default(kind Kind, start time.Time) Spec {
	return Spec{
		Kind: kind, Seed: 1, Start: start, CallsPerSecond: 580, Tenants: 200, TenantPrefix: "tenant",
		AnswerRate: 0.45, MeanTalk: 90 * time.Second, TurnEvery: 6 * time.Second,
	}
}

const (
	maxTenants = 1_000_000
	// maxTalk and maxTurns keep the longest call within callfold's default limits.
	maxTalk  = 3 * time.Hour
	maxTurns = 5000
	// tenantSkew is the Zipf exponent that gives the largest of 200 tenants 40% of the calls.
	tenantSkew = 1.5
)

// Validate says what is wrong with the spec, if anything.
func (s Spec) Validate() error {
	switch {
	case s.Kind != Lifecycle && s.Kind != Conversation && s.Kind != Carrier:
		return fmt.Errorf("the workload %q is not lifecycle, conversation or carrier", s.Kind)
	case !(s.CallsPerSecond > 0) || math.IsInf(s.CallsPerSecond, 0):
		return errors.New("the rate of calls must be above 0")
	case s.Tenants < 1 || s.Tenants > maxTenants:
		return fmt.Errorf("the number of tenants must be from 1 to %d", maxTenants)
	case !(s.AnswerRate >= 0 && s.AnswerRate <= 1):
		return errors.New("the answer rate must be from 0 to 1")
	case s.MeanTalk < time.Second || s.MeanTalk > maxTalk:
		return fmt.Errorf("the length of a call must be from 1s to %s", maxTalk)
	case s.TurnEvery != 0 && s.TurnEvery < 100*time.Millisecond:
		return errors.New("the time between turns must be at least 100ms, or 0 for no turns")
	}
	return nil
}

// A Generator gives any call of a Spec by its number. It is safe for concurrent use.
type Generator struct {
	spec Spec
	// shares holds the running sum of the tenants' weights.
	shares []float64
	agents []agent
}

// New returns the generator of a spec.
func New(spec Spec) (*Generator, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	spec.Start = spec.Start.Truncate(time.Microsecond)
	g := &Generator{spec: spec, shares: make([]float64, spec.Tenants), agents: agents()}
	if spec.Demo {
		g.agents = demoAgents()
	}
	sum := 0.0
	for rank := range g.shares {
		sum += weight(rank)
		g.shares[rank] = sum
	}
	return g, nil
}

// Spec returns what the generator was made from.
func (g *Generator) Spec() Spec { return g.spec }

// Tenant names the tenant of a rank, from 0 for the largest.
func (g *Generator) Tenant(rank int) string {
	if g.spec.Tenants == 1 {
		return g.spec.TenantPrefix
	}
	return g.spec.TenantPrefix + "-" + strconv.Itoa(rank+1)
}

// Number returns the number of the call that has an id.
func Number(id string) (int, bool) {
	n, err := strconv.Atoi(id[strings.LastIndexByte(id, '-')+1:])
	return n, err == nil
}

// weight is a tenant's size against the largest.
func weight(rank int) float64 { return math.Pow(float64(rank+1), -tenantSkew) }

func (g *Generator) pickTenant(r *rand.Rand) int {
	return sort.SearchFloat64s(g.shares, r.Float64()*g.shares[len(g.shares)-1])
}

// mix spreads neighbouring numbers over all 64 bits, so that they seed unrelated sequences.
func mix(x uint64) uint64 {
	x = (x ^ x>>31) * 0x9e3779b97f4a7c15
	x = (x ^ x>>29) * 0xd6e8feb86659fd93
	return x ^ x>>32
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }
