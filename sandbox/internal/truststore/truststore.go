// Package truststore reads and writes the files in which runtimes keep their
// root certificates. It trusts no file, since one may come from an image, and
// takes nothing from it but certificates.
package truststore

import (
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

// javaPassword is that of every JDK's cacerts. The JVM itself reads the file without it.
const javaPassword = "changeit"

// Roots is a list of certificates in DER.
type Roots [][]byte

// FromPEM reads a bundle such as OpenSSL's.
func FromPEM(bundle []byte) (roots Roots) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			roots = append(roots, block.Bytes)
		}
	}
	return roots
}

// PEM writes one.
func (r Roots) PEM() string {
	var out bytes.Buffer
	for _, der := range r {
		_ = pem.Encode(&out, &pem.Block{Type: "CERTIFICATE", Bytes: der})
	}
	return out.String()
}

// FromJava reads a JVM's cacerts: JKS, or since Java 18 PKCS #12 with no
// password. It finds nothing in one that has a password of its own.
func FromJava(cacerts []byte) (roots Roots) {
	if store := keystore.New(); store.Load(bytes.NewReader(cacerts), []byte(javaPassword)) == nil {
		for _, alias := range store.Aliases() {
			if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
				roots = append(roots, entry.Certificate.Content)
			}
		}
		return roots
	}
	// With a password, the file would choose how long its key takes to derive.
	certificates, _ := pkcs12.DecodeTrustStore(cacerts, "")
	for _, c := range certificates {
		roots = append(roots, c.Raw)
	}
	return roots
}

// JKS writes a store that every JVM reads, with each certificate once.
func (r Roots) JKS() (string, error) {
	store, out := keystore.New(), new(bytes.Buffer)
	for _, der := range r {
		entry := keystore.TrustedCertificateEntry{CreationTime: time.Now(), Certificate: keystore.Certificate{Type: "X.509", Content: der}}
		if err := store.SetTrustedCertificateEntry(fmt.Sprintf("%x", sha256.Sum256(der)), entry); err != nil {
			return "", err
		}
	}
	err := store.Store(out, []byte(javaPassword))
	return out.String(), err
}
