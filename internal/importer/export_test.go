package importer_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/structpb"
	"pgregory.net/rapid"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/call/calltest"
	"github.com/callfold/callfold/internal/importer"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var exportFormats = []string{"csv", "jsonl"}

// A finished call is one as an export has it, and the reports that made it.
type finished struct {
	key     call.Key
	call    *pb.Call
	reports []call.Report
	erased  bool
}

func finishedCalls(key call.Key) *rapid.Generator[finished] {
	const number = "+1 415 555 0111"
	return rapid.Custom(func(t *rapid.T) finished {
		f := finished{key: key, erased: rapid.IntRange(0, 3).Draw(t, "erased") == 3}
		awkward := rapid.SampledFrom([]string{"=1+1", "'=1", "'tis", " NULL ", "NULL", "a\r\nb\r", "+1 415", "@x;\"y\""}).Draw(t, "text")
		messages := append(calltest.Reports(t, key.ID), &pb.Report{CallId: key.ID, At: calltest.At(1), Agent: awkward})
		for i, currency := range rapid.SliceOfN(rapid.SampledFrom([]string{"USD", "INR", ""}), 0, 3).Draw(t, "currencies") {
			messages = append(messages, calltest.Report(key.ID, float64(i), fmt.Sprintf(`"costs":{"part%d":"1.5"},"currency":%q`, i, currency)))
		}
		if f.erased {
			party := rapid.SampledFrom([]string{"from", "to"}).Draw(t, "party")
			messages = append(messages, calltest.Report(key.ID, 50, fmt.Sprintf(`%q:%q,"summary":"Said it all."`, party, number)))
		}
		configs := map[string]*structpb.Struct{}
		for _, m := range messages {
			m.Attempt = key.Attempt
			r, rejection := call.Accept(key.Tenant, m, time.Now())
			if rejection != nil {
				t.Fatal(rejection)
			}
			if f.reports = append(f.reports, r); r.Config != nil {
				configs[r.Config.Hash] = m.AgentConfig
			}
		}
		record, _ := call.Fold(key, nil, call.LogOf(f.reports...))
		if record.TimedOut = true; f.erased {
			record = record.Erase(call.Phone(number), call.Pseudonym(7))
		}
		f.call = record.Call()
		f.call.AgentConfig = configs[f.call.AgentConfigHash]
		return f
	})
}

// reopen exports calls, and opens the export.
func reopen(t rapid.TB, format string, calls ...finished) *importer.Source {
	var file bytes.Buffer
	out := importer.NewExporter(&file, format)
	for _, f := range calls {
		if err := out.Write(f.call); err != nil {
			t.Fatal(err)
		}
	}
	if err := out.Flush(); err != nil {
		t.Fatal(err)
	}
	if text := file.String(); format == "csv" && (strings.Contains(text, ",=") || strings.Contains(text, "\n=")) {
		t.Fatalf("a cell is a formula: %s", text)
	}
	source, err := importer.OpenFile("export", &file, importer.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if len(source.Unused) > 0 {
		t.Fatalf("the columns %v are left out", source.Unused)
	}
	return source
}

func TestAnExportReadsBackToTheSameCalls(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := finishedCalls(call.Key{Tenant: "acme", ID: "=c 1", Attempt: 1}).Draw(t, "call")
		for _, format := range exportFormats {
			got, _, err := reopen(t, format, f).Preview(t.Context(), 0, func(bad *importer.BadRow) { t.Fatal(bad) })
			// A preview names a config only by its hash.
			diff := cmp.Diff([]*pb.Call{f.call}, got, protocmp.Transform(), protocmp.IgnoreFields(f.call, "agent_config"))
			if err != nil || diff != "" {
				t.Fatalf("%s: %v (-want +got):\n%s", format, err, diff)
			}
		}
	})
}

func TestAnImportedExportIsStoredWholeAndStaysErased(t *testing.T) {
	t.Parallel()
	store, views := openStores(t)
	for _, format := range exportFormats {
		var calls []finished
		var keys []call.Key
		for seed := range 150 {
			key := call.Key{Tenant: fmt.Sprint(format, seed%2), ID: fmt.Sprint("c", seed/4), Attempt: uint32(1 + seed/2%2)}
			calls, keys = append(calls, finishedCalls(key).Example(seed)), append(keys, key)
		}
		for _, want := range []struct{ added, unchanged int }{{len(calls), 0}, {0, len(calls)}} {
			l := newLoader(t, store, views)
			if err := l.Load(t.Context(), reopen(t, format, calls...)); err != nil {
				t.Fatal(err)
			}
			if added, unchanged := l.Counts.Added.Load(), l.Counts.Unchanged.Load(); int(added) != want.added || int(unchanged) != want.unchanged {
				t.Errorf("%s: %d added and %d unchanged, want %+v", format, added, unchanged, want)
			}
		}
		stored := must(store.Get(t.Context(), keys, records.Whole))(t)
		configs := must(store.Configs(t.Context(), stored))(t)
		erased, mixed := 0, 0
		for i, f := range calls {
			got := stored[i].Call()
			if configs[i] != "" {
				got.AgentConfig = new(structpb.Struct)
				if err := protojson.Unmarshal([]byte(configs[i]), got.AgentConfig); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(f.call, got, protocmp.Transform(), protocmp.IgnoreFields(got, "revision", "updated_at")); diff != "" {
				t.Fatalf("%s, seed %d (-want +got):\n%s", format, i, diff)
			}
			if len(got.Costs) > 0 && got.Cost == "" {
				mixed++
			}
			if f.erased {
				erased++
				replayed, _ := call.Fold(f.key, stored[i], call.LogOf(f.reports...))
				if c := replayed.Call(); c.Summary != "" || strings.Contains(c.From+c.To, "555") {
					t.Fatalf("%s, seed %d: a replay brought back %v", format, i, c)
				}
			}
		}
		if erased == 0 || mixed == 0 {
			t.Errorf("only %d calls were erased, and %d had costs in mixed currencies", erased, mixed)
		}
	}
}

func TestAnErasedExportErasesTheCallThatIsStored(t *testing.T) {
	t.Parallel()
	store, views := openStores(t)
	key := call.Key{Tenant: "acme", ID: "c", Attempt: 1}
	report, _ := call.Accept(key.Tenant, calltest.Report(key.ID, 0, `"status":"BUSY","to":"100","summary":"Said it all."`), time.Now())
	record, _ := call.Fold(key, nil, call.LogOf(report))
	for _, r := range []*call.Record{record, record.Erase("100", call.Pseudonym(7)), record} {
		if err := newLoader(t, store, views).Load(t.Context(), reopen(t, "csv", finished{call: r.Call()})); err != nil {
			t.Fatal(err)
		}
	}
	if c := must(store.Get(t.Context(), []call.Key{key}, records.Whole))(t)[0].Call(); c.To != call.Pseudonym(7) || c.Summary != "" {
		t.Error(c)
	}
}
