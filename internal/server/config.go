package server

import (
	"errors"
	"fmt"

	"github.com/alecthomas/kong"
)

// Config is everything that can be set on a server. Its tags give the flags, variables and defaults.
type Config struct {
	Stores   `embed:"" group:"Stores"`
	Settings `embed:""`
	// DemoTenant, if set, is labelled as demo data on the dashboard.
	DemoTenant string `kong:"-"`
}

// Redis says where live calls are kept.
type Redis struct {
	RedisURL    string `name:"redis-url" env:"CALLFOLD_REDIS_URL" placeholder:"URL" help:"Redis, as redis://:PASSWORD@HOST:6379."`
	RedisPrefix string `name:"redis-prefix" env:"CALLFOLD_REDIS_PREFIX" default:"cf:" help:"What every Redis key starts with."`
}

// Stores says where the three stores are. The URLs hold passwords, so prefer variables to flags.
type Stores struct {
	Redis         `embed:""`
	PostgresURL   string `name:"postgres-url" env:"CALLFOLD_POSTGRES_URL" placeholder:"URL" help:"PostgreSQL, as postgres://USER:PASSWORD@HOST/DATABASE."`
	ClickHouseURL string `name:"clickhouse-url" env:"CALLFOLD_CLICKHOUSE_URL" placeholder:"URL" help:"ClickHouse, as clickhouse://USER:PASSWORD@HOST:9000/DATABASE."`
}

// NewStores returns the stores at these URLs, with the prefix that a command would use.
func NewStores(redisURL, postgresURL, clickHouseURL string) (Stores, error) {
	var s Stores
	err := kong.ApplyDefaults(&s)
	s.RedisURL, s.PostgresURL, s.ClickHouseURL = redisURL, postgresURL, clickHouseURL
	return s, err
}

// Settings is the part of Config that `dev` takes too.
type Settings struct {
	Network `embed:"" group:"Network"`

	Writes     WritePolicy      `embed:"" group:"Write policy"`
	Resilience ResilienceConfig `embed:"" group:"Durability and limits"`
	Analytics  AnalyticsConfig  `embed:"" group:"Metrics"`
	BI         BIConfig         `embed:"" group:"BI logins"`
	Kafka      KafkaConfig      `embed:"" group:"Kafka"`
	Upkeep     UpkeepConfig     `embed:"" group:"Upkeep"`
	Retention  RetentionConfig  `embed:"" group:"Retention"`
}

// Check names every fault in the settings. It reads the files that they name, and reaches no store.
func (s *Settings) Check() error {
	_, tlsErr := s.loadTLS()
	_, policyErr := s.Writes.Policy()
	_, biErr := s.BI.Limits()
	return errors.Join(s.checkOrigins(), tlsErr, policyErr, s.Resilience.check(), s.Analytics.check(), biErr,
		s.Kafka.check(), s.Upkeep.check(), s.Retention.check())
}

// DefaultConfig returns the defaults, with whatever the environment sets.
func DefaultConfig() (Config, error) {
	var c Config
	err := kong.ApplyDefaults(&c)
	return c, err
}

func (s *Stores) checkURLs() error {
	var faults []error
	for _, store := range [][2]string{{"REDIS", s.RedisURL}, {"POSTGRES", s.PostgresURL}, {"CLICKHOUSE", s.ClickHouseURL}} {
		if store[1] == "" {
			faults = append(faults, Unset("CALLFOLD_"+store[0]+"_URL"))
		}
	}
	return errors.Join(faults...)
}

// Unset is the error for a variable that is needed and missing.
func Unset(variable string) error {
	return fmt.Errorf("%s is not set; set it, or run `callfold dev` in this folder", variable)
}
