package faults

import (
	"fmt"
	"strings"
	"sync/atomic"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/stream"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
)

// A proxy stands between every gateway and one store.
type proxy struct {
	*toxiproxy.Proxy
	requests, replies *valve
}

// A rule sees each chunk of a connection. It returns how much of it passes, and whether the connection then breaks. It may block.
type rule func(chunk []byte) (pass int, cut bool)

// A valve is a toxic that applies whichever rule is set. Toxiproxy's own act on time and byte counts, so
// they would seldom hit one particular reply.
type valve struct{ rule atomic.Pointer[rule] }

func init() { toxics.Register("valve", new(valve)) }

func (v *valve) Pipe(stub *toxics.ToxicStub) {
	for {
		select {
		case <-stub.Interrupt:
			return
		case chunk := <-stub.Input:
			if chunk == nil {
				stub.Close()
				return
			}
			pass, cut := len(chunk.Data), false
			if apply := v.rule.Load(); apply != nil {
				pass, cut = (*apply)(chunk.Data)
			}
			if pass > 0 {
				stub.Output <- &stream.StreamChunk{Data: chunk.Data[:pass], Timestamp: chunk.Timestamp}
			}
			if cut {
				stub.Close()
				for range stub.Input { // or the link's reader would block for ever
				}
				return
			}
		}
	}
}

// set applies a rule until the function that it returns is called.
func (v *valve) set(r rule) (unset func()) {
	v.rule.Store(&r)
	return func() { v.rule.Store(nil) }
}

func startProxy(upstream string) (*proxy, error) {
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	p := &proxy{Proxy: toxiproxy.NewProxy(server, upstream, "127.0.0.1:0", upstream)}
	for direction, v := range map[string]**valve{"upstream": &p.requests, "downstream": &p.replies} {
		added, err := p.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type":"valve","stream":%q}`, direction)))
		if err != nil {
			return nil, err
		}
		*v = added.Toxic.(*valve)
	}
	return p, p.Start()
}
