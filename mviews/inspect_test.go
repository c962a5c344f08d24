package mviews

import (
	"testing"

	"github.com/callfold/callfold/internal/testenv"
)

// The local engine cannot make users in SQL, so their fix can only be parsed.
func TestLooseReadersFixParses(t *testing.T) {
	s, err := Open(testenv.ClickHouse(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	reader := LooseReader{Name: "a `b`"}
	if !reader.judge(nil) {
		t.Fatal("a reader with no settings passed")
	}
	var parsed string
	if err := s.conn.QueryRow(t.Context(), "SELECT formatQuery(?)", reader.Fix).Scan(&parsed); err != nil {
		t.Errorf("%s: %v", reader.Fix, err)
	}
}
