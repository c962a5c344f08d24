// Package servertest runs whole servers on real stores, for tests. A package that uses it needs testenv.Main.
package servertest

import (
	"context"
	"math"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// Tenant is the tenant of Env.Key.
const Tenant = "default"

// Env is a running server and clients of it.
type Env struct {
	Server *server.Server
	// Key and PlatformKey have every scope.
	Key, PlatformKey string
	Conn             *grpc.ClientConn
	Ingest           pb.IngestServiceClient
	Calls            pb.CallServiceClient
	// Stop stops the server and waits for it. The end of the test does so too.
	Stop func()

	t testing.TB
}

// Config returns the default configuration on free ports and on stores of the test's own, with a short flush interval.
func Config(t testing.TB) server.Config {
	t.Helper()
	c, err := server.DefaultConfig()
	if err != nil {
		t.Fatal(err)
	}
	c.GRPC, c.HTTP = "127.0.0.1:0", "127.0.0.1:0"
	c.RedisURL, c.RedisPrefix = testenv.Redis(t)
	c.PostgresURL, c.ClickHouseURL = testenv.Postgres(t), testenv.ClickHouse(t)
	c.Writes.FlushInterval = 25 * time.Millisecond
	return c
}

// Start runs a server with Config, after the changes.
func Start(t testing.TB, changes ...func(*server.Config)) *Env {
	t.Helper()
	c := Config(t)
	for _, change := range changes {
		change(&c)
	}
	return Run(t, c)
}

// Run runs a server. Running another with the same configuration gives two on the same stores.
func Run(t testing.TB, c server.Config) *Env {
	t.Helper()
	s, err := server.New(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := grpc.NewClient(s.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	e := &Env{Server: s, Conn: conn, Ingest: pb.NewIngestServiceClient(conn), Calls: pb.NewCallServiceClient(conn), t: t}
	e.Stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("the server stopped with: %v", err)
		}
	})
	t.Cleanup(func() {
		conn.Close()
		e.Stop()
	})
	e.Key, e.PlatformKey = e.NewKey(Tenant, auth.Scopes...), e.NewKey("", auth.Scopes...)
	return e
}

// NewKey creates a key of a tenant or, for "", of the platform.
func (e *Env) NewKey(tenant string, scopes ...auth.Scope) string {
	e.t.Helper()
	key, err := auth.CreateKey(e.t.Context(), e.Server.Store, auth.KeySpec{Tenant: tenant, Scopes: scopes}, time.Now())
	if err != nil {
		e.t.Fatal(err)
	}
	return key
}

// As returns a context that sends the key.
func (e *Env) As(key string) context.Context {
	return metadata.AppendToOutgoingContext(e.t.Context(), "authorization", "Bearer "+key)
}

func (e *Env) keyFor(tenant string) string {
	if tenant == "" {
		return e.Key
	}
	return e.PlatformKey
}

// Send sends reports, with the platform key if the first names a tenant, and fails the test unless all are accepted.
func (e *Env) Send(reports ...*pb.Report) {
	e.t.Helper()
	res, err := e.Ingest.Report(e.As(e.keyFor(reports[0].Tenant)), &pb.ReportRequest{Reports: reports})
	if err != nil || len(res.Rejected) > 0 {
		e.t.Fatalf("sending reports: %v %v", err, res.GetRejected())
	}
}

// SendAndWait is Send, and then a flush of the reports' calls.
func (e *Env) SendAndWait(reports ...*pb.Report) {
	e.t.Helper()
	e.Send(reports...)
	req := new(pb.FlushRequest)
	for _, r := range reports {
		req.Calls = append(req.Calls, &pb.CallRef{Tenant: r.Tenant, CallId: r.CallId, Attempt: r.Attempt})
	}
	if _, err := e.Ingest.Flush(e.As(e.keyFor(reports[0].Tenant)), req); err != nil {
		e.t.Fatalf("flushing: %v", err)
	}
}

// Get returns the last attempt of one of Tenant's calls.
func (e *Env) Get(id string) *pb.Call {
	e.t.Helper()
	c, err := e.Calls.GetCall(e.As(e.Key), &pb.GetCallRequest{CallId: id})
	if err != nil {
		e.t.Fatalf("getting call %q: %v", id, err)
	}
	return c
}
