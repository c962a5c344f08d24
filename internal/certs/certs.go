// Package certs reads the PEM files that TLS settings name.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// Load returns TLS settings that trust the authorities and present the certificate. With no file of
// authorities the system's are trusted, and with no certificate and no key none is presented.
func Load(authorities, certificate, key string) (*tls.Config, error) {
	config := new(tls.Config)
	if authorities != "" {
		text, err := os.ReadFile(authorities)
		if err != nil {
			return nil, fmt.Errorf("reading the authorities: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no PEM certificate", authorities)
		}
	}
	if (certificate == "") != (key == "") {
		return nil, fmt.Errorf("a certificate and its key go together, and only %s is given", certificate+key)
	}
	if certificate != "" {
		pair, err := tls.LoadX509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("reading the certificate %s and its key: %w", certificate, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
