// Package testcert makes TLS configurations for tests.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

// Configs returns a server with a new self-signed certificate for the given
// names and IP addresses, and a client that trusts it. The certificate also
// serves as a client's, and the server trusts it as such.
func Configs(hosts ...string) (server, client *tls.Config) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "test"},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	key := testutil.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	der := testutil.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	leaf := testutil.Must(x509.ParseCertificate(der))
	trusted := x509.NewCertPool()
	trusted.AddCert(leaf)
	certificate := tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, ClientCAs: trusted}, &tls.Config{RootCAs: trusted}
}
