package records

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/shopspring/decimal"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var dailyTotals = statement("daily_totals")

// ImportedBatches returns the batches that a run has noted within the last week, and forgets older ones of any run.
func (s *Store) ImportedBatches(ctx context.Context, run []byte) (map[uint64]bool, error) {
	if _, err := s.pool.Exec(ctx, "DELETE FROM callfold.imported_batches WHERE noted_at < now() - interval '7 days'"); err != nil {
		return nil, failure("reading an import's progress", err)
	}
	done := map[uint64]bool{}
	var batch int64
	rows, _ := s.pool.Query(ctx, "SELECT batch FROM callfold.imported_batches WHERE run = $1", run)
	_, err := pgx.ForEachRow(rows, []any{&batch}, func() error {
		done[uint64(batch)] = true
		return nil
	})
	return done, failure("reading an import's progress", err)
}

// NoteImportedBatch records that a batch is stored. A repeat changes nothing.
func (s *Store) NoteImportedBatch(ctx context.Context, run []byte, batch uint64) error {
	_, err := s.pool.Exec(ctx, "INSERT INTO callfold.imported_batches (run, batch) VALUES ($1, $2) ON CONFLICT DO NOTHING", run, int64(batch))
	return failure("noting an import's progress", err)
}

// ForgetImport removes the notes of a run that has finished.
func (s *Store) ForgetImport(ctx context.Context, run []byte) error {
	_, err := s.pool.Exec(ctx, "DELETE FROM callfold.imported_batches WHERE run = $1", run)
	return failure("noting an import's end", err)
}

// Totals adds up some calls. Cost is the sum over all currencies.
type Totals struct {
	Calls       int64           `json:"calls"`
	Answered    int64           `json:"answered"`
	TalkSeconds decimal.Decimal `json:"talk_seconds"`
	Cost        decimal.Decimal `json:"cost"`
}

// Add counts one call.
func (t *Totals) Add(c *pb.Call) {
	one := Totals{Calls: 1, TalkSeconds: decimal.NewFromFloat(c.GetTalkSeconds())}
	if c.GetAnswered() {
		one.Answered = 1
	}
	one.Cost, _ = decimal.NewFromString(c.Cost) // none gives 0
	*t = t.plus(one)
}

func (t Totals) plus(u Totals) Totals {
	return Totals{t.Calls + u.Calls, t.Answered + u.Answered, t.TalkSeconds.Add(u.TalkSeconds), t.Cost.Add(u.Cost)}
}

// DailyTotals adds up the tenants' finished calls, except some, by the date in the zone on which they started.
func (s *Store) DailyTotals(ctx context.Context, tenants []string, since, until time.Time, zone *time.Location, except []call.Key) (map[string]Totals, error) {
	exceptTenants, ids, attempts := splitKeys(except)
	rows, _ := s.pool.Query(ctx, dailyTotals, tenants, since, until, exceptTenants, ids, attempts)
	days := map[string]Totals{}
	var quarter time.Time
	var t Totals
	_, err := pgx.ForEachRow(rows, []any{&quarter, &t.Calls, &t.Answered, &t.TalkSeconds, &t.Cost}, func() error {
		date := quarter.In(zone).Format(time.DateOnly)
		days[date] = days[date].plus(t)
		return nil
	})
	return days, failure("adding up calls", err)
}
