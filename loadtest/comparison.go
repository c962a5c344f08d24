package loadtest

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/callfold/callfold/loadtest/workload"
)

// A Comparison is the result of one measurement.
type Comparison struct {
	Test     string        `json:"test"`
	Workload workload.Kind `json:"workload"`
	Calls    int           `json:"calls"`
	// Reports counts those that were timed, repeats included.
	Reports   int     `json:"reports"`
	Unary     bool    `json:"unary"`
	Speed     float64 `json:"speed,omitzero"`
	LiveCalls int     `json:"live_calls,omitzero"`
	Cores     int     `json:"cores"`
	// CallsADay and PricePerGB are what Price was given.
	CallsADay  int64             `json:"calls_a_day,omitzero"`
	PricePerGB float64           `json:"price_per_gb,omitzero"`
	Runs       map[Path]*PathRun `json:"runs"`
}

// A PathRun is what one path did. What a measurement does not take, or cannot take of a target, is left out.
type PathRun struct {
	// RowChanges and CDCBytes cover the published tables, and the next two all tables.
	RowChanges    int64 `json:"row_changes,omitzero"`
	CDCBytes      int64 `json:"cdc_bytes,omitzero"`
	AllRowChanges int64 `json:"all_row_changes,omitzero"`
	AllCDCBytes   int64 `json:"all_cdc_bytes,omitzero"`
	WALBytes      int64 `json:"wal_bytes,omitzero"`

	CDCGBAMonth    float64 `json:"cdc_gb_a_month,omitzero"`
	CDCPriceAMonth float64 `json:"cdc_price_a_month,omitzero"`

	Seconds          float64 `json:"seconds"`
	ReportsPerSecond float64 `json:"reports_per_second"`
	AckP50MS         float64 `json:"ack_p50_ms,omitzero"`
	AckP99MS         float64 `json:"ack_p99_ms,omitzero"`
	// Freshness runs from sending a call's outcome until ClickHouse shows it.
	FreshP50MS float64 `json:"fresh_p50_ms,omitzero"`
	FreshP99MS float64 `json:"fresh_p99_ms,omitzero"`

	CPUSeconds      *CPU  `json:"cpu_seconds,omitzero"`
	ServerPeakBytes int64 `json:"server_peak_bytes,omitzero"`
	// RedisBytesPerLiveCall shares out all of Redis's memory. TextBytesPerLiveCall is the part that is what was said.
	RedisBytesPerLiveCall int64 `json:"redis_bytes_per_live_call,omitzero"`
	TextBytesPerLiveCall  int64 `json:"text_bytes_per_live_call,omitzero"`

	WrongCalls    int    `json:"wrong_calls"`
	WrongCounters int    `json:"wrong_counters"`
	FirstFault    string `json:"first_fault,omitzero"`
}

func (t *Trial) comparison(test string, calls int, timed *tape) *Comparison {
	return &Comparison{Test: test, Workload: t.Traffic.Kind, Calls: calls, Reports: timed.reports, Unary: t.Unary, Cores: runtime.NumCPU()}
}

const daysAMonth = 30

// Price scales each path's CDC bytes to a month of calls, at a price for 10^9 bytes.
func (c *Comparison) Price(callsADay int64, perGB float64) {
	c.CallsADay, c.PricePerGB = callsADay, perGB
	for _, run := range c.Runs {
		run.CDCGBAMonth = float64(run.CDCBytes) / float64(c.Calls) * float64(callsADay) * daysAMonth / 1e9
		run.CDCPriceAMonth = run.CDCGBAMonth * perGB
	}
}

// Err returns an error if any path stored a wrong call or counter, which voids its figures.
func (c *Comparison) Err() error {
	var faults []error
	for _, path := range c.Paths() {
		if run := c.Runs[path]; run.WrongCalls+run.WrongCounters > 0 {
			faults = append(faults, fmt.Errorf("%s has %d wrong calls and %d wrong counters; for one, %s", path, run.WrongCalls, run.WrongCounters, run.FirstFault))
		}
	}
	return errors.Join(faults...)
}

// Paths lists the paths that ran, in the order that they are shown.
func (c *Comparison) Paths() (paths []Path) {
	for _, path := range []Path{Callfold, Batched, Direct, DirectFull} {
		if c.Runs[path] != nil {
			paths = append(paths, path)
		}
	}
	return paths
}
