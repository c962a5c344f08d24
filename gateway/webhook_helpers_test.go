package gateway_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/cli"
	"github.com/callfold/callfold/internal/server/servertest"
)

const (
	providerSecret = "open sesame"
	// proxyURL is only ever signed: requests go to the server itself, as a proxy would send them.
	proxyURL = "https://calls.example.com/callfold"
)

var telnyxSigner = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// hookSite is a server, with the `webhooks` command on its database.
type hookSite struct {
	*servertest.Env
	t      testing.TB
	client *http.Client
}

func newHookSite(t testing.TB, env *servertest.Env) *hookSite {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	t.Cleanup(client.CloseIdleConnections)
	return &hookSite{env, t, client}
}

func (s *hookSite) command(stdin string, args ...string) (out, errs string, status int) {
	var stdout, stderr bytes.Buffer
	args = slices.Concat([]string{"webhooks"}, args, []string{"--postgres-url", s.Server.Config.PostgresURL})
	status = cli.Run(s.t.Context(), args, &cli.Terminal{In: strings.NewReader(stdin), Out: &stdout, Err: &stderr})
	return stdout.String(), stderr.String(), status
}

// create returns the URL of a new webhook, for the default tenant unless flags say otherwise.
func (s *hookSite) create(provider string, flags ...string) string {
	s.t.Helper()
	flags = append(flags, "--provider", provider, "--public-url", proxyURL+"/", "--tz", "Asia/Kolkata")
	if !slices.Contains(flags, "--platform") {
		flags = append(flags, "--tenant", servertest.Tenant)
	}
	secret := providerSecret
	if provider == "telnyx" {
		secret = base64.StdEncoding.EncodeToString(telnyxSigner.Public().(ed25519.PublicKey))
	}
	if provider != "bolna" && provider != "exotel" {
		flags = append(flags, "--secret-file", "-")
	}
	out, errs, status := s.command("\uFEFF"+secret+"\r\n", append([]string{"create"}, flags...)...)
	if status != 0 {
		s.t.Fatal(errs)
	}
	return strings.TrimSpace(out)
}

// signed returns a request as the provider of the link would send it at the given time.
func (s *hookSite) signed(link, body string, at time.Time) *http.Request {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	r, err := http.NewRequestWithContext(s.t.Context(), method, strings.Replace(link, proxyURL, s.Server.URL(), 1), strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	sum := func(algorithm func() hash.Hash, text string) []byte {
		h := hmac.New(algorithm, []byte(providerSecret))
		h.Write([]byte(text))
		return h.Sum(nil)
	}
	fields := func() (text string) {
		form, _ := url.ParseQuery(body)
		for _, name := range slices.Sorted(maps.Keys(form)) {
			text += name + form.Get(name)
		}
		return text
	}
	seconds, ms := strconv.FormatInt(at.Unix(), 10), strconv.FormatInt(at.UnixMilli(), 10)
	switch strings.Split(r.URL.Path, "/")[2] {
	case "twilio":
		r.Header.Set("X-Twilio-Signature", base64.StdEncoding.EncodeToString(sum(sha1.New, link+fields())))
	case "plivo":
		r.Header.Set("X-Plivo-Signature-V3-Nonce", ms)
		r.Header.Set("X-Plivo-Signature-V3", base64.StdEncoding.EncodeToString(sum(sha256.New, link+"?"+fields()+"."+ms)))
	case "retell":
		r.Header.Set("X-Retell-Signature", fmt.Sprintf("v=%s,d=%x", ms, sum(sha256.New, body+ms)))
	case "telnyx":
		r.Header.Set("Telnyx-Timestamp", seconds)
		r.Header.Set("Telnyx-Signature-Ed25519", base64.StdEncoding.EncodeToString(ed25519.Sign(telnyxSigner, []byte(seconds+"|"+body))))
	case "vapi":
		r.Header.Set("X-Vapi-Secret", providerSecret)
	}
	return r
}

// deliver returns the status and body of the answer. It may be called from any goroutine.
func (s *hookSite) deliver(r *http.Request) (int, string) {
	response, err := s.client.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(body)
}

func (s *hookSite) expect(want int, r *http.Request) string {
	s.t.Helper()
	code, body := s.deliver(r)
	if code != want {
		s.t.Fatalf("got %d %q, want %d", code, body, want)
	}
	return body
}

func (s *hookSite) post(want int, link, body string) string {
	s.t.Helper()
	return s.expect(want, s.signed(link, body, time.Now()))
}

// providerCall returns the payloads of one answered call.
func providerCall(t testing.TB, provider string) []string {
	t.Helper()
	text, err := os.ReadFile("../internal/providers/testdata/" + provider + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}
