package loadtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"runtime/pprof"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/callfold/callfold/gateway"
	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/ingest"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/loadtest/baseline"
)

const anyLoopbackPort = "127.0.0.1:0"

// A childSpec tells a child process what to serve.
type childSpec struct {
	Path    Path
	Stores  server.Stores
	Policy  server.WritePolicy
	Profile string
}

// ServeChild runs one server under test, in a process of its own so that its CPU and memory can be told
// apart. It reads what to serve from in, prints its address to out, and stops when in is closed.
func ServeChild(ctx context.Context, in io.Reader, out io.Writer) (err error) {
	var spec childSpec
	if err := json.NewDecoder(in).Decode(&spec); err != nil {
		return fmt.Errorf("reading what to serve: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, in) // an error also means that the parent is gone
		stop()
	}()
	if spec.Profile != "" {
		file, err := os.Create(spec.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if spec.Path == Callfold {
		return serveCallfold(ctx, spec, out)
	}
	return serveBaseline(ctx, spec, out)
}

func serveCallfold(ctx context.Context, spec childSpec, out io.Writer) error {
	// The user's settings could name real systems, such as a Kafka topic to consume.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CALLFOLD_") {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	config, err := server.DefaultConfig()
	if err != nil {
		return err
	}
	config.Stores, config.Writes, config.GRPC, config.HTTP = spec.Stores, spec.Policy, anyLoopbackPort, anyLoopbackPort
	s, err := server.New(ctx, config)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, s.Addr())
	return s.Run(ctx)
}

// serveBaseline puts a baseline behind callfold's own gateway, keys and validation.
func serveBaseline(ctx context.Context, spec childSpec, out io.Writer) error {
	store, err := records.Open(spec.Stores.PostgresURL)
	if err != nil {
		return err
	}
	defer store.Close()
	keys, err := auth.NewKeyring(ctx, store)
	if err != nil {
		return err
	}
	db, err := baseline.Open(ctx, spec.Stores.PostgresURL)
	if err != nil {
		return err
	}
	defer db.Close()
	service := &ingest.Service{Sink: db.Direct(), Now: time.Now}
	if spec.Path == Batched {
		service.Sink = db.Batched()
	}
	g, err := gateway.New(gateway.Options{Authenticate: keys.Authenticate, Ready: func(context.Context) error { return nil }})
	if err != nil {
		return err
	}
	var listeners [2]net.Listener
	for i := range listeners {
		if listeners[i], err = new(net.ListenConfig).Listen(ctx, "tcp", anyLoopbackPort); err != nil {
			return err
		}
	}
	if err := g.ServeIngest(service); err != nil {
		return err
	}
	fmt.Fprintln(out, listeners[0].Addr())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return keys.Run(ctx) })
	group.Go(func() error { return g.Run(ctx, listeners[0], listeners[1]) })
	return group.Wait()
}

// A child is a running server under test.
type child struct {
	conn  *grpc.ClientConn
	cmd   *exec.Cmd
	stdin io.Closer
	log   bytes.Buffer
}

func startChild(command []string, spec childSpec, key string) (*child, error) {
	c := &child{cmd: exec.Command(command[0], command[1:]...)}
	c.cmd.Stderr = &c.log
	stdin, err := c.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	c.stdin = stdin
	var addr string
	if err = json.NewEncoder(stdin).Encode(spec); err == nil {
		_, err = fmt.Fscanln(stdout, &addr)
	}
	if err == nil {
		c.conn, err = grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithPerRPCCredentials(childKey{"authorization": "Bearer " + key}),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the server: %w", err), c.stop())
	}
	return c, nil
}

func (c *child) stop() error {
	if c.conn != nil {
		c.conn.Close()
	}
	c.stdin.Close()
	if err := c.cmd.Wait(); err != nil {
		return fmt.Errorf("the server ended with %w:\n%s", err, c.log.Bytes())
	}
	return nil
}

// childKey is the header that goes with each call to a child.
type childKey map[string]string

func (k childKey) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return k, nil
}

func (childKey) RequireTransportSecurity() bool { return false }
