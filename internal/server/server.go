// Package server wires callfold's parts into one process, which holds no state of its own.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/callfold/callfold/finalizer"
	"github.com/callfold/callfold/gateway"
	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/ingest"
	"github.com/callfold/callfold/internal/reads"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
	"github.com/callfold/callfold/statecache"
)

// Server is one callfold process.
type Server struct {
	Config    Config
	Cache     *statecache.Cache
	Store     *records.Store
	Views     *mviews.Store
	Keys      *auth.Keyring
	Finalizer *finalizer.Finalizer
	Ingest    *ingest.Service
	Calls     *reads.Calls
	Gateway   *gateway.Gateway

	metrics    *reads.Metrics
	collectors []prometheus.Collector

	grpc, http, private net.Listener
	tls                 *tls.Config
	// jobs run beside the gateway, and are stopped after it.
	jobs    []func(context.Context) error
	closers []func() error
}

// appendsInFlight lets one group of reports be encoded while Redis syncs the one before.
const appendsInFlight = 2

// New checks the configuration, takes the ports, checks Redis and migrates PostgreSQL. ClickHouse may be down.
func New(ctx context.Context, config Config) (_ *Server, err error) {
	if err := errors.Join(config.checkURLs(), config.Check()); err != nil {
		return nil, err
	}
	s := &Server{Config: config}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	for _, step := range []func(context.Context) error{
		s.openStores, s.listen, s.addCore,
		s.addResilience, s.addAnalytics, s.addBI, s.addWebhooks, s.addKafka, s.addUpkeep, s.addRetention, s.addOversight,
	} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Server) openStores(context.Context) error {
	c := &s.Config
	policy, err := c.Writes.Policy()
	if err != nil {
		return err
	}
	if s.Cache, err = statecache.Open(statecache.Options{
		URL: c.RedisURL, Prefix: c.RedisPrefix, Durability: c.Resilience.Durability, Policy: policy, Marker: c.Writes.Marker,
	}); err != nil {
		return err
	}
	s.closers = append(s.closers, s.Cache.Close)
	if s.Store, err = records.Open(c.PostgresURL); err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { s.Store.Close(); return nil })
	if s.Views, err = mviews.Open(c.ClickHouseURL); err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { s.Views.Close(); return nil })
	s.Finalizer = finalizer.New(s.Cache, s.Store, s.Views, finalizer.Options{
		Policy: policy, Interval: c.Writes.FlushInterval, Writers: c.Writes.Writers, Now: time.Now,
	})
	return nil
}

func (s *Server) addCore(ctx context.Context) (err error) {
	if err := s.Cache.Check(ctx); err != nil {
		return err
	}
	if err := s.Store.Migrate(ctx); err != nil {
		return err
	}
	if s.Keys, err = auth.NewKeyring(ctx, s.Store); err != nil {
		return err
	}
	if s.Gateway, err = gateway.New(gateway.Options{Authenticate: s.Keys.Authenticate, Ready: s.Cache.Ping, TLS: s.tls, Origins: s.Config.CORSOrigins}); err != nil {
		return err
	}
	s.Ingest = &ingest.Service{Sink: ingest.NewBatcher(s.Cache, appendsInFlight), Flusher: s.Finalizer.Flush, Now: time.Now}
	s.Calls = reads.NewCalls(s.Cache, s.Store, s.Finalizer)
	s.jobs = append(s.jobs, s.Keys.Run, s.Finalizer.Run)
	return errors.Join(s.Gateway.ServeIngest(s.Ingest), s.Gateway.ServeCalls(s.Calls),
		s.Gateway.ServeAdmin(&auth.Service{Store: s.Store, Keys: s.Keys, Now: time.Now}))
}

// Run serves until ctx ends or a job fails. It stops in order: the gateway finishes its requests,
// which may wait for the jobs; then the jobs stop; then the stores are closed.
func (s *Server) Run(ctx context.Context) error {
	defer s.close()
	group, serving := errgroup.WithContext(ctx)
	working, stopJobs := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error {
		defer stopJobs()
		return s.Gateway.Run(serving, s.grpc, s.http)
	})
	for _, job := range s.jobs {
		group.Go(func() error { return job(working) })
	}
	return group.Wait()
}

func (s *Server) close() {
	for _, closer := range s.closers {
		_ = closer() // nothing is buffered in them, and the gateway has closed the listeners already
	}
}
