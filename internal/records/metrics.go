package records

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var listMetrics, putMetric = statement("list_metrics"), statement("put_metric")

func scanMetric(row pgx.CollectableRow) (*pb.Metric, error) {
	var definition []byte
	var updated time.Time
	if err := row.Scan(&definition, &updated); err != nil {
		return nil, err
	}
	m := new(pb.Metric)
	err := protojson.Unmarshal(definition, m)
	m.UpdatedAt = timestamppb.New(updated)
	return m, err
}

// Metrics returns the platform's custom metrics and then the tenant's own, each by name.
func (s *Store) Metrics(ctx context.Context, tenant string) ([]*pb.Metric, error) {
	return s.metrics(ctx, &tenant)
}

// AllMetrics returns every custom metric, by tenant and name.
func (s *Store) AllMetrics(ctx context.Context) ([]*pb.Metric, error) { return s.metrics(ctx, nil) }

func (s *Store) metrics(ctx context.Context, tenant *string) ([]*pb.Metric, error) {
	rows, _ := s.pool.Query(ctx, listMetrics, tenant)
	metrics, err := pgx.CollectRows(rows, scanMetric)
	return metrics, failure("reading metrics", err)
}

// EditMetrics shows edit every custom metric, and then stores and deletes those that it returns, all or
// none. Edits run one at a time, so what edit has checked still holds at the commit.
func (s *Store) EditMetrics(ctx context.Context, edit func(stored []*pb.Metric) (put, remove []*pb.Metric, err error)) error {
	return failure("changing metrics", s.inTx(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "LOCK TABLE callfold.metrics IN SHARE ROW EXCLUSIVE MODE"); err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, listMetrics, nil)
		stored, err := pgx.CollectRows(rows, scanMetric)
		if err != nil {
			return err
		}
		put, remove, err := edit(stored)
		if err != nil {
			return err
		}
		batch := new(pgx.Batch)
		for _, m := range put {
			definition, err := protojson.Marshal(m)
			if err != nil {
				return err
			}
			batch.Queue(putMetric, m.Tenant, m.Name, string(definition))
		}
		for _, m := range remove {
			batch.Queue("DELETE FROM callfold.metrics WHERE tenant = $1 AND name = $2", m.Tenant, m.Name)
		}
		return tx.SendBatch(ctx, batch).Close()
	}))
}
