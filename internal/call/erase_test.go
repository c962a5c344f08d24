package call_test

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/call/calltest"
)

func TestErasureSticksWheneverItComes(t *testing.T) {
	const phone = "14155550111"
	pseudonym := call.Pseudonym(7)
	named := report(100, `"to":"+1 415 555 0111"`)
	rapid.Check(t, func(t *rapid.T) {
		reports := calltest.Reports(t, key.ID)
		whole, _ := fold(t, nil, append(slices.Clone(reports), named)...)
		want := whole.Erase(phone, pseudonym)

		reports = rapid.Permutation(reports).Draw(t, "order")
		n := rapid.IntRange(0, len(reports)).Draw(t, "before the erasure")
		stored, _ := fold(t, nil, append(slices.Clone(reports[:n]), named)...)
		stored = throughRow(t, stored.Erase(phone, pseudonym))
		for _, r := range reports[n:] {
			stored, _ = fold(t, stored, r)
			stored = throughRow(t, stored)
		}
		if string(want.AppendFold(nil)) != string(stored.AppendFold(nil)) {
			t.Fatalf("erased last: %v\nerased early: %v", want.Call(), stored.Call())
		}
		if _, news := fold(t, stored, append(reports, named)...); news {
			t.Fatal("a replay is news")
		}

		kept := whole.Call()
		kept.To, kept.Summary, kept.Transcript, kept.RecordingUrl, kept.AgentConfigHash = pseudonym, "", "", "", ""
		kept.Labels, kept.Events = nil, nil
		for _, turn := range kept.Turns {
			turn.Text = ""
		}
		if !proto.Equal(kept, stored.Call()) {
			t.Fatalf("want %v\ngot  %v", kept, stored.Call())
		}
	})
}
