// Package providers turns the payloads of carriers and voice platforms into reports, and checks
// their signatures. It is pure: files and webhooks share it, and it speaks to no store.
package providers

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// ErrNeedZone is wrapped by the error for a time that has no zone when Options names none either.
var ErrNeedZone = errors.New("the time zone of the provider's account is needed")

// Options holds what a payload does not say about itself.
type Options struct {
	// Zone is that of the provider's account, for providers that write local times.
	Zone *time.Location
	// Currency is that of the provider's account, for costs that name none. Empty means USD.
	Currency string
	// CallID and Attempt, if set, replace the provider's own, so that its reports join an agent's.
	CallID  string
	Attempt uint32
	// HangupOnly reports a normal end as the hang-up, and leaves the outcome to another sender.
	HangupOnly bool
	// Live says that the payload was sent a moment ago, so that its receipt may stand in for a time
	// that cannot be read. Otherwise such a time is an error.
	Live bool
	// Now bounds the times that are believed. Zero means the present.
	Now time.Time
	// Unknown, if set, hears of each "status", "reason" or "time" that was kept but not understood.
	Unknown func(kind string)
}

// A Provider is a carrier or voice platform whose payloads callfold reads.
type Provider struct {
	Name string
	// Secret says what Verify needs, in the provider's words. It is empty if nothing is signed.
	Secret string
	// SecretOptional is true if the provider signs only when told to.
	SecretOptional bool
	// NeedsZone is true if the provider writes local times.
	NeedsZone bool
	// Ack is the answer that the provider takes as "received, nothing to do".
	Ack Ack

	decode func(d *draft, payload []byte) error
	verify func(r Request, secret string) error
}

// An Ack is the body of a 200 response.
type Ack struct{ ContentType, Body string }

var (
	ackJSON = Ack{"application/json", "{}"}
	ackXML  = Ack{"text/xml", "<Response/>"}
)

var all = []Provider{
	{Name: "bolna", Ack: ackJSON, decode: decodeBolna},
	{Name: "exotel", NeedsZone: true, Ack: ackJSON, decode: decodeExotel},
	{Name: "plivo", Secret: "Auth Token", NeedsZone: true, Ack: ackXML, decode: decodePlivo, verify: verifyPlivo},
	{Name: "retell", Secret: "API key with the webhook badge", Ack: ackJSON, decode: decodeRetell, verify: verifyRetell},
	{Name: "telnyx", Secret: "public key", Ack: ackJSON, decode: decodeTelnyx, verify: verifyTelnyx},
	{Name: "twilio", Secret: "Auth Token", Ack: ackXML, decode: decodeTwilio, verify: verifyTwilio},
	{Name: "vapi", Secret: "server credential", SecretOptional: true, Ack: ackJSON, decode: decodeVapi, verify: verifyVapi},
}

// Names lists the providers in alphabetical order.
func Names() []string {
	names := make([]string, len(all))
	for i, p := range all {
		names[i] = p.Name
	}
	return names
}

// Lookup finds a provider by its name.
func Lookup(name string) (Provider, bool) {
	for _, p := range all {
		if p.Name == name {
			return p, true
		}
	}
	return Provider{}, false
}

// Decode reads one payload: a line of a file, a request's body or a GET's query. An event that is
// not about call state gives no reports and no error. The same payload always gives the same reports,
// and extras are clipped or dropped so that the reports stay within the limits.
func (p Provider) Decode(payload []byte, opts Options) ([]*pb.Report, error) {
	if opts.Now.IsZero() {
		opts.Now = time.Now()
	}
	opts.Currency = cmp.Or(opts.Currency, "USD")
	d := &draft{Report: &pb.Report{Provider: p.Name}, opts: opts}
	payload = bytes.TrimSpace(bytes.TrimPrefix(payload, []byte("\uFEFF")))
	// A form escapes its line breaks, and several read as one would mix their fields.
	if !bytes.HasPrefix(payload, []byte("{")) && bytes.ContainsAny(payload, "\r\n") {
		return nil, fmt.Errorf("%s payload: it holds a line break; give one payload a line, ending in LF or CRLF", p.Name)
	}
	err := p.decode(d, payload)
	if errors.Is(err, errNotCallState) {
		return nil, nil
	}
	if d.unreadable != "" && d.at.IsZero() && !opts.Live {
		d.err = fmt.Errorf("the time %.64q is not in a form that the provider writes", d.unreadable)
	}
	if err = cmp.Or(err, d.err); err != nil {
		return nil, fmt.Errorf("%s payload: %w", p.Name, err)
	}
	return d.reports(), nil
}

// errNotCallState is how an adapter says that a well-formed event is of no interest.
var errNotCallState = errors.New("not about call state")

func missing(field string) error {
	return fmt.Errorf("it has no %s; is it from another provider?", field)
}
