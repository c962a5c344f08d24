// Package client sends reports to callfold. It stamps them, gathers them into batches, streams the
// batches and retries until each is acknowledged, all behind a bounded buffer, so that an audio
// loop never waits on the network.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// DefaultBufferBytes holds about half a million status reports.
const DefaultBufferBytes = 64 << 20

// Config says where a Client sends, and how much it may hold.
type Config struct {
	// Addr is the server's gRPC host:port. The default is $CALLFOLD_ADDR.
	Addr string
	// APIKey needs the scope `report`. The default is $CALLFOLD_API_KEY.
	APIKey string
	// Tenant is put in reports that name none. A platform key needs one or the other.
	Tenant string
	// TLS turns on TLS. An empty tls.Config trusts the system's authorities.
	TLS *tls.Config
	// BufferBytes bounds the encoded reports that await an acknowledgement.
	// The default is DefaultBufferBytes.
	BufferBytes int
	// HeldBytes is further room, for reports that wait because their tenant is past a limit on the server.
	// Once it is used up the buffer is full for those tenants only. The default is BufferBytes.
	HeldBytes int
	// OnError is told at once of each *RejectedError, and of each *RetryError, which loses nothing.
	// Sending waits for it, so it must be quick, and must not call Send, Flush or Close.
	OnError func(error)
	// DialOptions are added to the client's own.
	DialOptions []grpc.DialOption
}

// A Client is safe for concurrent use. One is enough for a process.
type Client struct {
	config  Config
	conn    *grpc.ClientConn
	stop    context.CancelFunc
	stopped chan struct{}

	lastStamp atomic.Int64 // in microseconds

	mu       sync.Mutex
	batches  []*batch // sent or to be sent, oldest first
	holds    map[string]*hold
	buffered int    // the bytes of all unacknowledged reports
	held     int    // of those, the bytes that a limit has held back
	taken    uint64 // reports ever buffered
	settled  uint64 // of those, how many were acknowledged or rejected
	flushes  map[*flush]bool
	closed   bool
	failure  *RetryError // the latest, until a batch gets through
	rejected rejections  // since the last Flush
	changed  chan struct{}
	wake     chan struct{} // tells the sender of a new report or a free place in the window
}

// A flush waits for the reports whose serials are below before.
type flush struct{ before, left uint64 }

// New returns a client, which connects when it first has something to send.
func New(config Config) (*Client, error) {
	config.Addr = cmp.Or(config.Addr, os.Getenv("CALLFOLD_ADDR"))
	config.APIKey = cmp.Or(config.APIKey, os.Getenv("CALLFOLD_API_KEY"))
	config.BufferBytes = cmp.Or(config.BufferBytes, DefaultBufferBytes)
	config.HeldBytes = cmp.Or(config.HeldBytes, config.BufferBytes)
	switch {
	case config.Addr == "":
		return nil, errors.New("callfold: no address: set Config.Addr or CALLFOLD_ADDR")
	case config.APIKey == "":
		return nil, errors.New("callfold: no API key: set Config.APIKey or CALLFOLD_API_KEY")
	case config.BufferBytes < 0 || config.HeldBytes < 0:
		return nil, errors.New("callfold: Config.BufferBytes or HeldBytes is negative")
	}
	if config.OnError == nil {
		config.OnError = func(error) {}
	}
	transport := insecure.NewCredentials()
	if config.TLS != nil {
		transport = credentials.NewTLS(config.TLS)
	}
	conn, err := grpc.NewClient(config.Addr, append([]grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(bearer(config.APIKey)),
		// gRPC's own reconnect delay grows to two minutes.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: minRetryDelay, Multiplier: 2, Jitter: 0.2, MaxDelay: maxRetryDelay},
			MinConnectTimeout: 5 * time.Second,
		}),
		// Servers refuse pings closer than five minutes. What counts is Timeout, which also
		// becomes TCP_USER_TIMEOUT and so ends a connection whose peer has vanished.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 6 * time.Minute, Timeout: 20 * time.Second}),
		// A page of calls with transcripts passes the default of 4 MiB.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(256 << 20)),
	}, config.DialOptions...)...)
	if err != nil {
		return nil, fmt.Errorf("callfold: address %q: %w", config.Addr, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	c := &Client{
		config: config, conn: conn, stop: stop, holds: map[string]*hold{}, flushes: map[*flush]bool{},
		stopped: make(chan struct{}), changed: make(chan struct{}), wake: make(chan struct{}, 1),
	}
	go c.run(ctx)
	return c, nil
}

// Conn returns the connection, which carries the API key, for the generated clients of the other services.
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// Report buffers a report and returns at once. A report without `at` is stamped now, so that
// retries are harmless. The report is neither changed nor kept, and may be reused.
//
// After an error (ErrBufferFull, ErrClosed or a *RejectedError) the report will not be sent.
// If the server rejects it later, OnError and the next Flush say so.
func (c *Client) Report(report *pb.Report) error {
	e, err := c.prepare(report)
	if err != nil {
		return err
	}
	_, err = c.enqueue(e, nil)
	return err
}

// Send is Report for bulk work: it waits for room in the buffer. If it returns nil, done is called
// once, with nil when the report is durable, with a *RejectedError, or with an *UnsentError
// when Close gives up. Calls of done come one at a time, under the same rules as OnError, and
// in order unless a limit holds reports back.
// With a nil done, a rejection goes where Report's would.
func (c *Client) Send(ctx context.Context, report *pb.Report, done func(error)) error {
	e, err := c.prepare(report)
	if err != nil {
		return err
	}
	for {
		changed, err := c.enqueue(e, done)
		if !errors.Is(err, ErrBufferFull) {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Flush waits until every report buffered before it is durable or rejected, and returns the
// rejections since the last Flush. If ctx ends first, or the server refuses the key, it also
// returns an *UnsentError, and the client goes on trying.
func (c *Client) Flush(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &flush{before: c.taken, left: c.taken - c.settled}
	c.flushes[f] = true
	defer delete(c.flushes, f)
	for f.left > 0 {
		cause := context.Cause(ctx)
		select {
		case <-c.stopped:
			cause = ErrClosed
		default:
		}
		if cause != nil || (c.failure != nil && c.failure.NeedsAction()) {
			if c.failure != nil {
				cause = errors.Join(cause, c.failure.Err)
			}
			for _, h := range c.holds {
				cause = errors.Join(cause, h.why.Err)
				break // one example is enough
			}
			return errors.Join(&UnsentError{Reports: int(f.left), Err: cause}, c.rejected.take())
		}
		changed := c.changed
		c.mu.Unlock()
		select {
		case <-changed:
		case <-c.stopped:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	return c.rejected.take()
}

// Close refuses further reports, flushes, and closes the connection. Reports that an *UnsentError
// counts are dropped, though some of them may have arrived.
func (c *Client) Close(ctx context.Context) error {
	c.mu.Lock()
	c.closed = true
	c.broadcast()
	c.mu.Unlock()

	err := c.Flush(ctx)
	c.stop()
	<-c.stopped
	_ = c.conn.Close() // fails only when repeated

	c.mu.Lock()
	left := c.batches
	for _, h := range c.holds {
		left = append(left, h.batches...)
	}
	c.batches, c.holds = nil, nil
	c.mu.Unlock()
	dropped := &UnsentError{Reports: 1, Err: ErrClosed}
	for _, b := range left {
		for _, r := range b.reports {
			if r.done != nil {
				r.done(dropped)
			}
		}
	}
	return err
}

// broadcast wakes every Send and Flush. The caller holds c.mu.
func (c *Client) broadcast() {
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *Client) wakeSender() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

type bearer string

func (key bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(key)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
