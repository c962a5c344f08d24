package gateway_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/callfold/callfold/internal/providers"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// BenchmarkWebhook sends a provider's last payload as a signed request, and the reports that it
// gives as one unary gRPC call. Each request is a new call, and the clients share the machine.
func BenchmarkWebhook(b *testing.B) {
	long := strings.Replace(providerCall(b, "retell")[3], `"transcript_object":[`, `"transcript_object":[`+strings.Repeat(
		`{"role":"user","content":"`+strings.Repeat("word ", 20)+`","words":[`+strings.Repeat(`{"word":"word ","start":1.25,"end":1.5},`, 19)+`{}]},`, 100), 1)
	for _, tc := range []struct{ name, provider, payload string }{
		{"twilio", "twilio", providerCall(b, "twilio")[2]},
		{"telnyx", "telnyx", providerCall(b, "telnyx")[4]},
		{"bolna", "bolna", providerCall(b, "bolna")[3]},
		{"retell-100-turns", "retell", long},
	} {
		provider, _ := providers.Lookup(tc.provider)
		reports, err := provider.Decode([]byte(tc.payload), providers.Options{})
		if err != nil {
			b.Fatal(err)
		}
		b.Run(tc.name+"/webhook", func(b *testing.B) {
			s := quietSite(b)
			link := s.create(tc.provider)
			// Signing is the provider's work. Only Twilio's signature covers the URL, so the others are made once.
			signed := s.signed(link, tc.payload, time.Now())
			inParallel(b, func(id string) error {
				var r *http.Request
				if tc.provider == "twilio" {
					r = s.signed(link+"?call_id="+id, tc.payload, time.Now())
				} else {
					r = signed.Clone(b.Context())
					r.URL.RawQuery = url.Values{"call_id": {id}}.Encode()
					r.Body, _ = signed.GetBody()
				}
				if code, body := s.deliver(r); code != http.StatusOK {
					return fmt.Errorf("%d %s", code, body)
				}
				return nil
			})
		})
		b.Run(tc.name+"/grpc", func(b *testing.B) {
			s := quietSite(b)
			ctx := s.As(s.Key)
			inParallel(b, func(id string) error {
				own := slices.Clone(reports)
				for i := range own {
					own[i] = proto.CloneOf(own[i])
					own[i].CallId = id
				}
				_, err := s.Ingest.Report(ctx, &pb.ReportRequest{Reports: own})
				return err
			})
		})
	}
}

// quietSite puts off writing to PostgreSQL, which costs the same on both paths.
func quietSite(b *testing.B) *hookSite {
	return newHookSite(b, servertest.Start(b, func(c *server.Config) { c.Writes.FlushInterval = time.Hour }))
}

func inParallel(b *testing.B, send func(id string) error) {
	var next atomic.Int64
	if err := send("warm-up"); err != nil {
		b.Fatal(err)
	}
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(p *testing.PB) {
		for p.Next() {
			if err := send(strconv.FormatInt(next.Add(1), 10)); err != nil {
				b.Error(err)
				return
			}
		}
	})
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "req/s")
}
