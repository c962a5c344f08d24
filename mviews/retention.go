package mviews

import (
	"context"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// Expire drops the facts and counters of the months before one. A repeat is harmless. A TTL clause would
// do it at times of its own choosing, which shippers and checks could not allow for.
func (t Tables) Expire(ctx context.Context, before time.Time) error {
	first := before.UTC().Format("200601")
	return failure("drop expired months", t.store.onShards(ctx, func(conn clickhouse.Conn) error {
		for _, table := range []string{"facts", "counters"} {
			months, err := t.months(ctx, conn, table)
			if err == nil {
				err = t.dropMonths(ctx, conn, table, slices.DeleteFunc(months, func(month string) bool { return month >= first }))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}))
}

// months returns the ids of a table's partitions on one shard.
func (t Tables) months(ctx context.Context, conn clickhouse.Conn, table string) (months []string, err error) {
	err = conn.QueryRow(ctx, "SELECT groupUniqArray(partition_id) FROM system.parts WHERE active AND database = ? AND table = ?",
		t.layout.Database, t.layout.LocalName(table)).Scan(&months)
	return months, err
}

func (t Tables) dropMonths(ctx context.Context, conn clickhouse.Conn, table string, months []string) error {
	for _, month := range months {
		if err := t.alterMonth(ctx, conn, table, "DROP PARTITION ID "+textLiteral(month)); err != nil {
			return err
		}
	}
	return nil
}

func (t Tables) alterMonth(ctx context.Context, conn clickhouse.Conn, table, change string) error {
	return conn.Exec(t.writing(ctx, clickhouse.Settings{"max_partition_size_to_drop": 0}), "ALTER TABLE "+t.layout.Local(table)+" "+change)
}
