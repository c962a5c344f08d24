package kafka_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestReplayingATopicChangesNothing(t *testing.T) {
	t.Parallel()
	b := newBroker(t, nil)
	at := time.Now().Add(-time.Hour)
	b.produce(t,
		&kgo.Record{Value: []byte(`{"call_id":"c","status":"IN_PROGRESS"}`), Timestamp: at},
		&kgo.Record{Value: []byte(`{"call_id":"c","events":[{"kind":"tool"}]}`), Timestamp: at.Add(time.Second)},
		&kgo.Record{Value: []byte(`{"call_id":"c","status":"COMPLETED"}`), Timestamp: at.Add(42 * time.Second)})

	config := servertest.Config(t)
	var calls []*pb.Call
	for _, b.config.Group = range []string{"first", "replay"} {
		config.Kafka.Config = b.config
		env := servertest.Run(t, config)
		eventually(t, "the topic is read", func() bool { return b.committed(t) == 3 })
		_, err := env.Ingest.Flush(env.As(env.Key), &pb.FlushRequest{Calls: []*pb.CallRef{{CallId: "c"}}})
		must(t, err)
		calls = append(calls, env.Get("c"))
		env.Stop()
	}
	if first := calls[0]; first.GetTalkSeconds() != 42 || first.GetRevision() != 1 || !proto.Equal(first, calls[1]) {
		t.Errorf("first %v\nthen %v", first, calls[1])
	}
}

func TestATenantAtItsLimitStopsNoPartitionAndLosesNothing(t *testing.T) {
	t.Parallel()
	b := newBroker(t, nil)
	env := servertest.Start(t, func(c *server.Config) { c.Kafka.Config, c.Resilience.TenantLiveCalls = b.config, 1 })
	fillers := env.FillLiveCalls()
	b.produce(t,
		kgo.StringRecord(`{"call_id":"held","status":"RINGING"}`),
		kgo.StringRecord(`{"call_id":"free","status":"BUSY","tenant":"other"}`))
	eventually(t, "the offset passes both", func() bool { return b.committed(t) == 2 })
	status := func(tenant, id string) pb.Status {
		call, _ := env.Calls.GetCall(env.As(env.PlatformKey), &pb.GetCallRequest{Tenant: tenant, CallId: id})
		return call.GetStatus()
	}
	if held, free := status(servertest.Tenant, "held"), status("other", "free"); held != 0 || free != pb.Status_BUSY {
		t.Fatalf("the calls are %v and %v", held, free)
	}
	for _, id := range fillers {
		b.produce(t, kgo.StringRecord(`{"call_id":"`+id+`","status":"CANCELED"}`))
	}
	eventually(t, "the held call gets in", func() bool { return status(servertest.Tenant, "held") == pb.Status_RINGING })
}
