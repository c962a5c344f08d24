// Package formats turns one payload, a line of a file or a record of a topic, into reports.
package formats

import (
	"fmt"
	"strings"
	"time"

	"github.com/callfold/callfold/internal/providers"
	"github.com/callfold/callfold/internal/reportjson"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// Reports is callfold's own format: one report as JSON.
const Reports = "reports"

// A Decoder returns a payload's reports. A provider's event that is not about a call has none.
type Decoder func(payload []byte) ([]*pb.Report, error)

// Names lists the formats.
func Names() []string { return append([]string{Reports}, providers.Names()...) }

// New returns the decoder of a format. zone, if not empty, is for a provider's times that name none.
func New(format, zone string) (Decoder, error) {
	var options providers.Options
	if zone != "" {
		var err error
		if options.Zone, err = time.LoadLocation(zone); err != nil {
			return nil, fmt.Errorf("unknown time zone %q; use a name such as Asia/Kolkata", zone)
		}
	}
	if format == Reports {
		return decodeReport, nil
	}
	provider, ok := providers.Lookup(format)
	if !ok {
		return nil, fmt.Errorf("unknown format %q; use one of %s", format, strings.Join(Names(), ", "))
	}
	return func(payload []byte) ([]*pb.Report, error) { return provider.Decode(payload, options) }, nil
}

func decodeReport(payload []byte) ([]*pb.Report, error) {
	report, rejection := reportjson.Decode(payload)
	if rejection != nil {
		return nil, fmt.Errorf("%s: %s", rejection.Field, rejection.Message)
	}
	return []*pb.Report{report}, nil
}
