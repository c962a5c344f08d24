package providers

import (
	"cmp"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxSkew is how far a signed time may be from ours. It is what the providers' own SDKs allow.
const maxSkew = 5 * time.Minute

// A Request is a delivery as the provider sent it.
type Request struct {
	// URL is the one that the provider called, which behind a proxy is not the one that arrives.
	URL    *url.URL
	Header http.Header
	Body   []byte
	Now    time.Time
}

// Verify checks a request's signature, and its age if the provider signs a time.
// The error is safe to show: it holds nothing of the secret or the request.
func (p Provider) Verify(r Request, secret string) error {
	if secret == "" || p.verify == nil {
		return p.CheckSecret(secret)
	}
	return p.verify(r, secret)
}

// CheckSecret says whether the secret is of the kind that Verify needs.
func (p Provider) CheckSecret(secret string) error {
	switch {
	case p.Secret == "" && secret != "":
		return fmt.Errorf("%s does not sign its requests, so it takes no secret; the URL's token protects it", p.Name)
	case p.Secret != "" && secret == "" && !p.SecretOptional:
		return fmt.Errorf("%s signs its requests, so its %s is needed as the secret", p.Name, p.Secret)
	case p.Name == "telnyx":
		_, err := telnyxKey(secret)
		return err
	}
	return nil
}

func mac(algorithm func() hash.Hash, secret string, parts ...[]byte) []byte {
	h := hmac.New(algorithm, []byte(secret))
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}

func same(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

func mismatch(header string) error {
	return fmt.Errorf("the %s header is missing or does not match the request; check the webhook's secret", header)
}

func urlMismatch(header string) error {
	return fmt.Errorf("%w, and that it was created with the public URL that the provider calls", mismatch(header))
}

// fresh checks a signed time, in epoch seconds or milliseconds.
func fresh(signed string, now time.Time) error {
	n, err := strconv.ParseInt(signed, 10, 64)
	at := time.UnixMilli(n)
	if n < minEpochMillis {
		at = time.Unix(n, 0)
	}
	if err != nil || now.Sub(at).Abs() > maxSkew {
		return fmt.Errorf("the signature's time is more than %v from the server's", maxSkew)
	}
	return nil
}

// sortedFields writes fields in order of name and then of value.
func sortedFields(f form, equals, between string) []byte {
	var out []byte
	for _, name := range slices.Sorted(maps.Keys(f)) {
		slices.Sort(f[name])
		for _, value := range f[name] {
			if len(out) > 0 {
				out = append(out, between...)
			}
			out = append(append(append(out, name...), equals...), value...)
		}
	}
	return out
}

func verifyTwilio(r Request, secret string) error {
	const header = "X-Twilio-Signature"
	var fields []byte
	if want := r.URL.Query().Get("bodySHA256"); want == "" {
		f := parseForm(r.Body)
		for name, values := range f {
			slices.Sort(values)
			f[name] = slices.Compact(values) // Twilio signs a repeated value once
		}
		fields = sortedFields(f, "", "")
	} else if sum := sha256.Sum256(r.Body); !same(want, hex.EncodeToString(sum[:])) {
		return errors.New("the body does not match bodySHA256")
	}
	// Twilio signs the URL with its port in some products and without it in others.
	other := *r.URL
	switch port := r.URL.Port(); {
	case port != "":
		other.Host = strings.TrimSuffix(other.Host, ":"+port)
	case other.Scheme == "https":
		other.Host += ":443"
	default:
		other.Host += ":80"
	}
	for _, u := range []*url.URL{r.URL, &other} {
		if same(r.Header.Get(header), base64.StdEncoding.EncodeToString(mac(sha1.New, secret, []byte(u.String()), fields))) {
			return nil
		}
	}
	return urlMismatch(header)
}

func verifyPlivo(r Request, secret string) error {
	const header = "X-Plivo-Signature-V3"
	query, fields := sortedFields(parseForm([]byte(r.URL.RawQuery)), "=", "&"), sortedFields(parseForm(r.Body), "", "")
	signed := []byte(r.URL.Scheme + "://" + r.URL.Host + r.URL.Path)
	if len(query)+len(fields) > 0 {
		signed = append(signed, '?')
	}
	if len(query) > 0 && len(fields) > 0 {
		query = append(query, '.')
	}
	want := base64.StdEncoding.EncodeToString(mac(sha256.New, secret, signed, query, fields, []byte("."+r.Header.Get(header+"-Nonce"))))
	// There is a signature for each active token, and a subaccount's calls carry the main account's too.
	for signature := range strings.SplitSeq(r.Header.Get(header)+","+r.Header.Get("X-Plivo-Signature-Ma-V3"), ",") {
		if same(strings.TrimSpace(signature), want) {
			return nil
		}
	}
	return urlMismatch(header)
}

func verifyRetell(r Request, secret string) error {
	const header = "X-Retell-Signature"
	at, digest, _ := strings.Cut(strings.TrimPrefix(r.Header.Get(header), "v="), ",d=")
	if !same(digest, hex.EncodeToString(mac(sha256.New, secret, r.Body, []byte(at)))) {
		return mismatch(header)
	}
	return fresh(at, r.Now)
}

func telnyxKey(secret string) (ed25519.PublicKey, error) {
	key, err := base64.StdEncoding.DecodeString(secret)
	if err != nil || len(key) != ed25519.PublicKeySize {
		return nil, errors.New("the secret for telnyx is the account's public key, 44 characters of base64, and not an API key")
	}
	return key, nil
}

func verifyTelnyx(r Request, secret string) error {
	const header = "Telnyx-Signature-Ed25519"
	key, err := telnyxKey(secret)
	if err != nil {
		return err
	}
	at := r.Header.Get("Telnyx-Timestamp")
	signature, err := base64.StdEncoding.DecodeString(r.Header.Get(header))
	if err != nil || !ed25519.Verify(key, append([]byte(at+"|"), r.Body...), signature) {
		return mismatch(header)
	}
	return fresh(at, r.Now)
}

// verifyVapi takes each kind of credential that Vapi offers for a shared secret, with its default settings.
func verifyVapi(r Request, secret string) error {
	if signature := r.Header.Get("X-Signature"); signature != "" {
		at := r.Header.Get("X-Timestamp")
		if !same(signature, hex.EncodeToString(mac(sha256.New, secret, []byte(at+"."), r.Body))) {
			return mismatch("X-Signature")
		}
		return fresh(at, r.Now)
	}
	if !same(cmp.Or(r.Header.Get("X-Vapi-Secret"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")), secret) {
		return mismatch("Authorization, X-Vapi-Secret or X-Signature")
	}
	return nil
}
