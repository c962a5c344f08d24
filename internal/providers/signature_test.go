package providers_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/providers"
)

// The signatures were made with Python's hmac module and OpenSSL, from each provider's description.
func TestSignatures(t *testing.T) {
	const (
		hook, secret, body = "https://calls.example.com/hook", "open sesame", `{"n":1}`
		telnyxKey          = "K/++bksmzEVfNmckHDfdAKUNLHwRlMYivicF2f5TBsQ="
		otherKey           = "AAAAbksmzEVfNmckHDfdAKUNLHwRlMYivicF2f5TBsQ="
	)
	for _, tc := range []struct {
		name, url, body, headers string
		// covers names what the signature protects.
		covers string
	}{
		{"twilio post", hook + "?call_id=a%2Fb", "To=%2B1+5&CallSid=CA1", "X-Twilio-Signature: wInEIMt4fwHqdwlOWzWMwShdsxU=", "url body"},
		{"twilio signed without the port", "https://calls.example.com:8443/hook?call_id=a%2Fb", "To=%2B1+5&CallSid=CA1", "X-Twilio-Signature: wInEIMt4fwHqdwlOWzWMwShdsxU=", "url body"},
		{"twilio get signed with the port", hook + "?CallSid=CA1", "", "X-Twilio-Signature: UYDwiJThOjFo6Y3C92aMNkBJrq4=", "url body"},
		{"plivo post", hook + "?call_id=a%2Fb&attempt=2", "To=%2B1+5&CallUUID=p1", "X-Plivo-Signature-V3: old,d5WtZyf6KJAIRfB5t/sq8ysDsrAEE4ra/CLioB289hM=\nX-Plivo-Signature-V3-Nonce: 77", "url body"},
		{"plivo get", hook + "?To=%2B1&CallUUID=p1", "", "X-Plivo-Signature-V3: arEA1M3fviF3n1rcGLa5ymaSSLsi89N4oeqenr2DOH0=\nX-Plivo-Signature-V3-Nonce: 77", "url body"},
		{"plivo main account", hook, "CallUUID=p1", "X-Plivo-Signature-Ma-V3: TfwaPxFFquURj7AgixVw40vXNk9g/Fy8I+Pg4bzFAsk=\nX-Plivo-Signature-V3-Nonce: 77", "url body"},
		{"retell", hook, body, "X-Retell-Signature: v=1772625600000,d=74fff8ae3338cc09964bbf9ca48a8ce37c9f7e85ba23721522a68300c60d57c3", "body time"},
		{"telnyx", hook, body, "Telnyx-Timestamp: 1772625600\nTelnyx-Signature-Ed25519: CD46mUY4pzwZ7BDIDOAjyGgf/VjXBSu9anNlhFwCLBzk75WF2Im4cS5sqai3OW8o0eJP25/0uJp2EfPcZjv7Cw==", "body time"},
		{"vapi hmac", hook, body, "X-Timestamp: 1772625600000\nX-Signature: fcc2fcd26edab4b886a0e0c231ab76b746892c3ec13094a500ac8f21ae5d9a7f", "body time"},
		{"vapi bearer", hook, body, "Authorization: Bearer " + secret, ""},
		{"vapi header", hook, body, "X-Vapi-Secret: " + secret, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			p, right, wrong := lookup(t, strings.Fields(tc.name)[0]), secret, "guess"
			if p.Name == "telnyx" {
				right, wrong = telnyxKey, otherKey
			}
			verify := func(secret string, change func(*providers.Request)) error {
				u, err := url.Parse(tc.url)
				if err != nil {
					t.Fatal(err)
				}
				r := providers.Request{URL: u, Header: http.Header{}, Body: []byte(tc.body), Now: now.Add(4 * time.Minute)}
				for line := range strings.SplitSeq(tc.headers, "\n") {
					name, value, _ := strings.Cut(line, ": ")
					r.Header.Set(name, value)
				}
				change(&r)
				return p.Verify(r, secret)
			}
			untouched := func(*providers.Request) {}
			if err := verify(right, untouched); err != nil {
				t.Fatal(err)
			}
			if verify(wrong, untouched) == nil {
				t.Error("another secret passed")
			}
			if verify(right, func(r *providers.Request) { clear(r.Header) }) == nil {
				t.Error("an unsigned request passed")
			}
			for part, change := range map[string]func(*providers.Request){
				"url":  func(r *providers.Request) { r.URL.RawQuery += "&tenant=other" },
				"body": func(r *providers.Request) { r.Body = append(r.Body, '0') },
				"time": func(r *providers.Request) { r.Now = now.Add(6 * time.Minute) },
			} {
				if strings.Contains(tc.covers, part) && verify(right, change) == nil {
					t.Errorf("a request with another %s passed", part)
				}
			}
		})
	}
}

func TestCheckSecret(t *testing.T) {
	for _, tc := range []struct {
		provider, secret string
		ok               bool
	}{
		{"bolna", "", true}, {"bolna", "s", false}, {"vapi", "", true}, {"vapi", "s", true},
		{"twilio", "", false}, {"twilio", "s", true}, {"telnyx", "KEY0123", false},
	} {
		if err := lookup(t, tc.provider).CheckSecret(tc.secret); (err == nil) != tc.ok {
			t.Errorf("%s with %q: %v", tc.provider, tc.secret, err)
		}
	}
	if lookup(t, "twilio").Verify(providers.Request{}, "") == nil {
		t.Error("a provider that signs passed with no secret")
	}
}
