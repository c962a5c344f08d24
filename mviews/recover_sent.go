package mviews

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/ext"
	chcolumn "github.com/ClickHouse/clickhouse-go/v2/lib/column"
	"github.com/shopspring/decimal"

	"github.com/callfold/callfold/internal/call"
)

// Facts travel with a statement as the external table "sent", in the plainest types that hold them.

// A sentType learns a column's type from the values that the column is filled with.
type sentType struct{ name string }

func (t *sentType) Append(values any) error {
	const instant = "DateTime64(6, 'UTC')"
	switch values.(type) {
	case []string:
		t.name = "String"
	case []bool:
		t.name = "Bool"
	case []int8:
		t.name = "Int8"
	case []uint32:
		t.name = "UInt32"
	case []uint64:
		t.name = "UInt64"
	case []*float64:
		t.name = "Nullable(Float64)"
	case []*decimal.Decimal:
		t.name = "Nullable(Decimal(38, 9))"
	case []time.Time:
		t.name = instant
	case []*time.Time:
		t.name = "Nullable(" + instant + ")"
	case [][]time.Time:
		t.name = "Array(" + instant + ")"
	case [][]string:
		t.name = "Array(String)"
	case [][]float32:
		t.name = "Array(Float32)"
	case []map[string]string:
		t.name = "Map(String, String)"
	case []map[string]float64:
		t.name = "Map(String, Float64)"
	default:
		return fmt.Errorf("no ClickHouse type is listed for %T", values)
	}
	return nil
}

var (
	sentNames = each(factColumns, func(c factColumn) string { return c.name })
	sentTypes = each(factColumns, func(c factColumn) string {
		var t sentType
		if err := c.fill(&t, nil); err != nil {
			panic(err)
		}
		return t.name
	})
	// digestValues are the expressions for everything that a fact says, apart from its sign.
	digestValues = func() (values []string) {
		for i, name := range sentNames {
			if strings.HasPrefix(sentTypes[i], "Map(") {
				values = append(values, "mapSort("+name+")")
			} else if name != "sign" {
				values = append(values, name)
			}
		}
		return values
	}()
)

// withSent returns a context whose statement carries the facts.
func withSent(ctx context.Context, facts []call.Fact) (context.Context, error) {
	table, err := ext.NewTable("sent")
	if err != nil {
		return nil, err
	}
	for i, c := range factColumns {
		if err = table.Block().AddColumn(c.name, chcolumn.Type(sentTypes[i])); err == nil {
			err = c.fill(sentColumn{table.Block().Columns[i]}, facts)
		}
		if err != nil {
			return nil, fmt.Errorf("encode the column %s: %w", c.name, err)
		}
	}
	return clickhouse.Context(ctx, clickhouse.WithExternalTable(table)), nil
}

type sentColumn struct{ column chcolumn.Interface }

func (c sentColumn) Append(values any) error {
	_, err := c.column.Append(values)
	return err
}
