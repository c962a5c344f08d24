package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"syscall"

	"github.com/callfold/callfold/internal/certs"
)

// Network says where and how the server listens.
type Network struct {
	GRPC        string   `name:"grpc" env:"CALLFOLD_GRPC" default:"127.0.0.1:7410" placeholder:"ADDR" help:"Where to serve gRPC; port 0 picks a free one."`
	HTTP        string   `name:"http" env:"CALLFOLD_HTTP" default:"127.0.0.1:7411" placeholder:"ADDR" help:"Where to serve REST, webhooks and the dashboard; port 0 picks a free one."`
	Private     string   `env:"CALLFOLD_PRIVATE" placeholder:"ADDR" help:"Where to serve Prometheus metrics and pprof, in plain text and with no key. Off by default."`
	TLSCert     string   `name:"tls-cert" env:"CALLFOLD_TLS_CERT" placeholder:"FILE" help:"A PEM certificate chain, which turns on TLS for gRPC and HTTP."`
	TLSKey      string   `name:"tls-key" env:"CALLFOLD_TLS_KEY" placeholder:"FILE" help:"The certificate's PEM key."`
	TLSClientCA string   `name:"tls-client-ca" env:"CALLFOLD_TLS_CLIENT_CA" placeholder:"FILE" help:"Require client certificates from these PEM authorities."`
	Plaintext   bool     `env:"CALLFOLD_PLAINTEXT" help:"Allow plain text on addresses other than loopback, as behind a proxy that ends TLS."`
	CORSOrigins []string `name:"cors-origins" env:"CALLFOLD_CORS_ORIGINS" placeholder:"ORIGIN" help:"Sites whose pages may call the REST API, such as https://app.example.com."`
}

func (n *Network) checkOrigins() error {
	var faults []error
	for _, origin := range n.CORSOrigins {
		if u, err := url.Parse(origin); err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host {
			faults = append(faults, fmt.Errorf("--cors-origins takes a scheme and a host, such as https://app.example.com, not %q", origin))
		}
	}
	return errors.Join(faults...)
}

// loadTLS returns the settings of both listeners, or nil for plain text.
func (n *Network) loadTLS() (*tls.Config, error) {
	switch {
	case n.TLSCert == "" && n.TLSKey == "" && n.TLSClientCA == "":
		return nil, nil
	case n.TLSCert == "" || n.TLSKey == "":
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	config, err := certs.Load(n.TLSClientCA, n.TLSCert, n.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert, --tls-key or --tls-client-ca: %w", err)
	}
	if config.RootCAs != nil {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, config.RootCAs
	}
	return config, nil
}

func (s *Server) listen(ctx context.Context) (err error) {
	if s.tls, err = s.Config.loadTLS(); err != nil {
		return err
	}
	if s.grpc, err = s.listenOn(ctx, "--grpc", s.Config.GRPC, s.tls != nil); err != nil {
		return err
	}
	s.http, err = s.listenOn(ctx, "--http", s.Config.HTTP, s.tls != nil)
	return err
}

func (s *Server) listenOn(ctx context.Context, flag, addr string, encrypted bool) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is taken by another program; stop that, or choose another address with %s", addr, flag)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	s.closers = append(s.closers, listener.Close)
	if !encrypted && !s.Config.Plaintext && !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		cure := "use 127.0.0.1, set --tls-cert and --tls-key, or ask for --plaintext"
		if flag == "--private" { // it has no TLS
			cure = "use 127.0.0.1, or ask for --plaintext"
		}
		return nil, fmt.Errorf("%s %s would be plain text beyond this machine; %s", flag, addr, cure)
	}
	return listener, nil
}

// Addr is the gRPC address.
func (s *Server) Addr() string { return s.grpc.Addr().String() }

// URL is the base of HTTP addresses.
func (s *Server) URL() string {
	if s.tls != nil {
		return "https://" + s.http.Addr().String()
	}
	return "http://" + s.http.Addr().String()
}
