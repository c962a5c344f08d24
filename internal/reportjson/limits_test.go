package reportjson_test

import (
	"strings"
	"testing"

	"github.com/callfold/callfold/internal/reportjson"
)

func TestARequestOfTinyEntriesIsRefused(t *testing.T) {
	report := `{"call_id":"c","events":[{}` + strings.Repeat(",{}", 260_000) + `]}`
	_, _, err := reportjson.DecodeBatch([]byte(`{"reports":[` + report + strings.Repeat(","+report, 4) + `]}`))
	if err == nil || !strings.Contains(err.Error(), "more than 1000000") {
		t.Errorf("got %v", err)
	}
}
