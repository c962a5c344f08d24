package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/testenv"
)

// selfSigned writes cert.pem and key.pem, which serve as authority, server and client alike.
func (u *user) selfSigned() tls.Certificate {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		u.t.Fatal(err)
	}
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	u.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	u.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	return tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}
}

func (u *user) write(name, text string) {
	if err := os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o600); err != nil {
		u.t.Fatal(err)
	}
}

// behindTLS puts a TLS front before a store, as managed services do, and returns its URL with the query added.
func behindTLS(t *testing.T, certificate tls.Certificate, store, query string) string {
	address, err := url.Parse(store)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"postgresql"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func(backend string) {
		for front, err := listener.Accept(); err == nil; front, err = listener.Accept() {
			if back, err := net.Dial("tcp", backend); err == nil {
				relay := func(to, from net.Conn) { _, _ = io.Copy(to, from); to.Close() }
				go relay(back, front)
				go relay(front, back)
			}
		}
	}(address.Host)
	address.Host, address.RawQuery = listener.Addr().String(), query
	return address.String()
}

func TestTLSOnEverySideFromAConfigFile(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	certificate := u.selfSigned()
	redis, prefix := testenv.Redis(t)
	postgres := behindTLS(t, certificate, testenv.Postgres(t), "sslmode=verify-full&sslnegotiation=direct&sslrootcert=cert.pem")
	u.write("callfold.yaml", fmt.Sprintf("\uFEFFredis-url: %s\r\nredis_prefix: %q\r\npostgres-url: %s\r\nclickhouse-url: %s\r\n"+
		"tls-cert: cert.pem\ntls-key: key.pem\ntls-client-ca: cert.pem\ncheckpoint-on: [RINGING, IN_PROGRESS]\nwriters: 1\nplaintext: false\n"+
		"grpc: the variable wins\nhttp: the flag wins\n",
		strings.Replace(behindTLS(t, certificate, redis, ""), "redis:", "rediss:", 1), prefix, postgres,
		behindTLS(t, certificate, testenv.ClickHouse(t), "secure=true")))
	u.run(`mkdir .callfold; echo "export CALLFOLD_REDIS_URL='the file beats what dev left'" >.callfold/env`)

	u.refused("CALLFOLD_CONFIG=callfold.yaml callfold serve"+freePorts, "certificate")
	serving, stop := u.start("env SSL_CERT_FILE=cert.pem CALLFOLD_GRPC=127.0.0.1:0 callfold serve --config callfold.yaml --http 127.0.0.1:0", `grpc=(\S+) http=(\S+)`)
	defer stop()
	key := strings.TrimSpace(u.run("CALLFOLD_POSTGRES_URL='" + postgres + "' callfold keys create --tenant acme"))
	server := "export CALLFOLD_ADDR=" + serving[1] + " CALLFOLD_API_KEY=" + key + " CALLFOLD_TLS_CA=cert.pem; "
	u.expect(server+`export CALLFOLD_TLS_CLIENT_CERT=cert.pem CALLFOLD_TLS_CLIENT_KEY=key.pem
		echo '{"call_id":"c","status":"BUSY"}' | callfold send --wait -; callfold query calls --json`, `"calls":1`)
	u.refused(server+"callfold calls get c", "cannot reach the server")
	u.expect("curl -fsS --cacert cert.pem --cert cert.pem --key key.pem "+serving[2]+"/readyz", "ready")
	u.refused("curl -fs --cacert cert.pem "+serving[2]+"/readyz || { echo refused; false; }", "refused")
}

func TestABadConfigurationIsRefusedWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("typo.yaml", "settle: 10s\nsetle: 20s\n")
	u.refused("callfold serve --config typo.yaml 2>&1 | head -1", `line 2 of the configuration: there is no setting "setle"`)

	stores := "CALLFOLD_REDIS_URL=redis://:hunter2@127.0.0.1:1 CALLFOLD_POSTGRES_URL=postgres://u:hunter2@127.0.0.1:1/d CALLFOLD_CLICKHOUSE_URL=clickhouse://u:hunter2@127.0.0.1:1/d "
	u.refused(stores+"callfold serve --grpc :0 --http 127.0.0.1:0", "ask for --plaintext")
	u.write("bare.yaml", "hunter2\n")
	for _, command := range []string{
		"callfold serve", "callfold serve --config bare.yaml",
		"CALLFOLD_REDIS_URL=redis://:hunter2@127.0.0.1:x callfold serve",
		"CALLFOLD_REDIS_URL=redis://:hunter2/x@127.0.0.1:1 callfold serve",
		"CALLFOLD_POSTGRES_URL=postgres://u:x@/hunter2@127.0.0.1:1/d callfold serve",
		"CALLFOLD_POSTGRES_URL=postgres://u:hunter2@127.0.0.1:x/d callfold serve",
		"CALLFOLD_CLICKHOUSE_URL=clickhouse://u:hunter2@127.0.0.1:x/d callfold serve",
	} {
		if out, err := u.command(stores + command + freePorts).CombinedOutput(); err == nil || strings.Contains(string(out), "hunter2") {
			t.Errorf("%s ended with %v and printed:\n%s", command, err, out)
		}
	}
}
