package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/certs"
	"github.com/callfold/callfold/internal/providers"
)

// Protobuf is the format of records that hold one binary callfold.v1.Report.
const Protobuf = "protobuf"

// Config names the topics to read and how to reach them. The tags make each field a flag.
type Config struct {
	Brokers       []string `env:"BROKERS" placeholder:"HOST:PORT" help:"Read reports from Kafka, starting at these brokers."`
	Topics        []string `env:"TOPICS" placeholder:"TOPIC" help:"The topics to read."`
	Group         string   `env:"GROUP" default:"callfold" help:"The consumer group. A new one starts at the oldest record."`
	Format        string   `env:"FORMAT" default:"reports" help:"What a record holds: reports (one, as JSON), protobuf, or a provider's payload."`
	Zone          string   `name:"tz" env:"TZ" placeholder:"ZONE" help:"The zone of a provider's times that name none."`
	Tenant        string   `env:"TENANT" default:"default" help:"The tenant of records that name none."`
	RejectedTopic string   `env:"REJECTED_TOPIC" default:"callfold-rejected" help:"Where bad records are set aside."`

	TLS      bool   `env:"TLS" help:"Connect with TLS. Each of the three files implies it."`
	CAFile   string `name:"ca-file" env:"CA_FILE" placeholder:"FILE" help:"Trust these authorities (PEM) instead of the system's."`
	CertFile string `env:"CERT_FILE" placeholder:"FILE" help:"A client certificate (PEM)."`
	KeyFile  string `env:"KEY_FILE" placeholder:"FILE" help:"The client certificate's key (PEM)."`

	SASL     string `env:"SASL" placeholder:"MECHANISM" help:"Log in with plain, scram-sha-256 or scram-sha-512."`
	User     string `env:"USER" help:"The SASL user."`
	Password string `env:"PASSWORD" help:"The SASL password. Prefer the variable, since flags show in ps."`
}

// Enabled reports whether Kafka was asked for.
func (c Config) Enabled() bool { return len(c.Brokers) > 0 || len(c.Topics) > 0 }

// connection checks the settings, and returns the options that reach the brokers.
func (c Config) connection() ([]kgo.Opt, error) {
	if err := call.CheckID("--kafka-tenant", c.Tenant); err != nil {
		return nil, err
	}
	switch provider, _ := providers.Lookup(c.Format); {
	case provider.NeedsZone && c.Zone == "":
		return nil, fmt.Errorf("%s writes local times; name their zone with --kafka-tz", provider.Name)
	case len(c.Brokers) == 0 || len(c.Topics) == 0:
		return nil, errors.New("give both --kafka-brokers and --kafka-topics")
	case c.Group == "" || c.RejectedTopic == "":
		return nil, errors.New("--kafka-group and --kafka-rejected-topic cannot be empty")
	case slices.Contains(c.Topics, c.RejectedTopic):
		return nil, fmt.Errorf("bad records would circle for ever in %q; name another --kafka-rejected-topic", c.RejectedTopic)
	case slices.Contains(c.Topics, c.Group+waitingSuffix) || c.RejectedTopic == c.Group+waitingSuffix:
		return nil, fmt.Errorf("callfold keeps the topic %q for itself; name another --kafka-group", c.Group+waitingSuffix)
	}
	options := []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.ClientID("callfold")}
	if c.TLS || c.CAFile != "" || c.CertFile != "" || c.KeyFile != "" {
		config, err := certs.Load(c.CAFile, c.CertFile, c.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--kafka-ca-file, --kafka-cert-file or --kafka-key-file: %w", err)
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if c.SASL != "" || c.User != "" || c.Password != "" {
		mechanism, err := c.mechanism()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return options, nil
}

func (c Config) mechanism() (sasl.Mechanism, error) {
	if c.User == "" || c.Password == "" {
		return nil, errors.New("SASL needs --kafka-user and CALLFOLD_KAFKA_PASSWORD")
	}
	switch strings.ToLower(c.SASL) {
	case "plain":
		return plain.Auth{User: c.User, Pass: c.Password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: c.User, Pass: c.Password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: c.User, Pass: c.Password}.AsSha512Mechanism(), nil
	default:
		return nil, fmt.Errorf("--kafka-sasl must be plain, scram-sha-256 or scram-sha-512, not %q", c.SASL)
	}
}
