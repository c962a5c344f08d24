package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/internal/certs"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server"
)

// remote holds the flags of a command that talks to a server. Keys come only from the environment,
// since other users can read a process's arguments.
type remote struct {
	Addr     string `env:"CALLFOLD_ADDR" placeholder:"HOST:PORT" help:"The server's gRPC address."`
	Tenant   string `placeholder:"NAME" help:"Act for this tenant, with CALLFOLD_PLATFORM_KEY."`
	Platform bool   `help:"Act across tenants, with CALLFOLD_PLATFORM_KEY."`

	TLS        bool   `name:"tls" group:"TLS" env:"CALLFOLD_TLS" help:"Use TLS, trusting the system's authorities."`
	CA         string `name:"tls-ca" group:"TLS" env:"CALLFOLD_TLS_CA" placeholder:"FILE" help:"Use TLS, trusting these PEM authorities."`
	ClientCert string `name:"tls-client-cert" group:"TLS" env:"CALLFOLD_TLS_CLIENT_CERT" placeholder:"FILE" help:"Use TLS, and present this PEM certificate."`
	ClientKey  string `name:"tls-client-key" group:"TLS" env:"CALLFOLD_TLS_CLIENT_KEY" placeholder:"FILE" help:"The certificate's PEM key."`
}

// secure returns the TLS settings, or nil for plain text.
func (r *remote) secure() (*tls.Config, error) {
	if !r.TLS && r.CA == "" && r.ClientCert == "" && r.ClientKey == "" {
		return nil, nil
	}
	return certs.Load(r.CA, r.ClientCert, r.ClientKey)
}

// key returns the platform key if the flags call for it, and otherwise the tenant key. Either stands in for a missing other.
func (r *remote) key() (string, error) {
	tenant, platform := os.Getenv("CALLFOLD_API_KEY"), os.Getenv("CALLFOLD_PLATFORM_KEY")
	key := cmp.Or(tenant, platform)
	if r.Tenant != "" || r.Platform {
		key = cmp.Or(platform, tenant)
	}
	switch {
	case r.Addr == "":
		return "", server.Unset("CALLFOLD_ADDR")
	case key == "":
		return "", server.Unset("CALLFOLD_API_KEY")
	}
	return strings.TrimSpace(key), nil // one read from a file may end in a line break
}

// dial returns a connection that sends the key with every call.
func (r *remote) dial() (*grpc.ClientConn, error) {
	key, err := r.key()
	if err != nil {
		return nil, err
	}
	transport := insecure.NewCredentials()
	if config, err := r.secure(); err != nil {
		return nil, err
	} else if config != nil {
		transport = credentials.NewTLS(config)
	}
	return grpc.NewClient(r.Addr,
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(bearer(key)),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
}

type bearer string

func (key bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(key)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

// database holds the flag of a command that works on PostgreSQL directly.
type database struct {
	PostgresURL string `name:"postgres-url" env:"CALLFOLD_POSTGRES_URL" placeholder:"URL" help:"PostgreSQL; prefer the variable, since the URL holds a password."`
}

// open returns the store with its schema up to date.
func (d *database) open(ctx context.Context) (*records.Store, error) {
	if d.PostgresURL == "" {
		return nil, server.Unset("CALLFOLD_POSTGRES_URL")
	}
	store, err := records.Open(d.PostgresURL)
	if err != nil {
		return nil, err
	}
	if err := store.Migrate(ctx); err != nil {
		store.Close()
		return nil, err
	}
	return store, nil
}

// statusError is an error that a server sent.
type statusError interface {
	error
	GRPCStatus() *status.Status
}

// explain words an error for a person: a server's message without gRPC's wrapping, and the cure where there is one.
func explain(err error) string {
	sent, ok := errors.AsType[statusError](err)
	if errors.Is(err, context.Canceled) {
		return "interrupted"
	} else if !ok {
		return err.Error()
	}
	s := sent.GRPCStatus()
	message := s.Message()
	if s.Code() == codes.Unavailable && len(s.Details()) == 0 {
		message = fmt.Sprintf("cannot reach the server (%s); check CALLFOLD_ADDR, or start one with `callfold dev`", message)
	}
	return printable(strings.Replace(err.Error(), sent.Error(), message, 1))
}
