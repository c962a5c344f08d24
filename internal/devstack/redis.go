package devstack

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
)

var redisSpec = Spec{
	Name: "redis-server", Aliases: []string{"valkey-server"}, MinVersion: 7,
	Conda: "redis-server>=7", Apt: "redis-server", Brew: "redis",
}

// RedisOptions configures [StartRedis].
type RedisOptions struct {
	// Dir holds the store's data. It is created if missing.
	Dir string
	// Progress receives a line for each step of an install. Nil discards them.
	Progress io.Writer
	// Config holds lines of redis.conf, which override the built-in ones.
	Config []string
	// Password replaces the generated one. The nodes of a cluster, or a primary
	// and its replicas, need the same.
	Password string
}

// Redis is a Redis or Valkey server that syncs each write before it replies.
type Redis struct {
	store
}

// StartRedis runs a Redis by itself, and returns once it has loaded its data.
func StartRedis(ctx context.Context, opts RedisOptions) (*Redis, error) {
	program, err := Program(ctx, redisSpec, opts.Progress)
	if err != nil {
		return nil, err
	}
	r := &Redis{}
	r.name, r.probe = "Redis", r.ping
	r.launch = func(ctx context.Context) (*process, error) {
		config := filepath.Join(r.dir, "redis.conf")
		err := renderTo(config, "redis.conf", struct {
			state
			Extra []string
		}{r.state, opts.Config})
		if err != nil {
			return nil, err
		}
		cmd := commandAs(context.WithoutCancel(ctx), nil, program, config)
		cmd.Dir = r.dir
		return r.spawn(ctx, launchSpec{cmd: cmd, stopSignal: syscall.SIGTERM, orphanSignal: syscall.SIGKILL})
	}
	if err := r.open(ctx, opts.Dir, opts.Password); err != nil {
		return nil, err
	}
	return r, nil
}

// URL is redis://default:PASSWORD@127.0.0.1:PORT.
func (r *Redis) URL() string {
	return (&url.URL{Scheme: "redis", User: url.UserPassword("default", r.Password), Host: r.Addr()}).String()
}

// ping speaks the protocol itself because go-redis logs each refused dial.
func (r *Redis) ping(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.Addr())
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := fmt.Fprintf(conn, "AUTH %q\r\nPING\r\n", r.Password); err != nil {
		return err
	}
	replies := bufio.NewReader(conn)
	for _, want := range []string{"+OK\r\n", "+PONG\r\n"} {
		got, err := replies.ReadString('\n')
		if err != nil {
			return err
		}
		if strings.HasPrefix(got, "-LOADING") {
			return errors.New("it is still loading its data")
		}
		if got != want {
			return fmt.Errorf("%w: %s", errRefused, strings.TrimSpace(got))
		}
	}
	return nil
}
