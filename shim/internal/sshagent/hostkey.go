package sshagent

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"math/big"
	"strings"
	"time"
)

// This file checks signatures with the standard library alone. x/crypto/ssh
// takes 0.35 ms to initialise, and the shim is started several times for each
// session, with or without a grant. The tests hold the two to the same answers.

const (
	certSuffix = "-cert-v01@openssh.com"
	// maxRSABytes is OpenSSH's largest key, and the sign byte before it.
	maxRSABytes = 16384/8 + 1
)

// hostKey is the key that a server presented.
type hostKey struct {
	// plain is the encoded key, without any certificate.
	plain []byte
	// authority is set if it signed a host certificate for principals that is valid now.
	authority  []byte
	principals []string
}

func parseHostKey(unsafeBlob []byte, now time.Time) (key hostKey, ok bool) {
	r := reader{rest: unsafeBlob}
	kind, certified := strings.CutSuffix(r.text(), certSuffix)
	if !certified {
		return hostKey{plain: unsafeBlob}, !r.short
	}
	r.bytes() // The nonce.
	key.plain = appendString(appendString(nil, []byte(kind)), r.bytes())
	if kind != "ssh-ed25519" {
		key.plain = appendString(key.plain, r.bytes())
	}
	_, forHost, _ := r.number(8), r.number(4) == 2, r.bytes()
	names := reader{rest: r.bytes()}
	from, until, critical := r.number(8), r.number(8), r.bytes()
	_, _, authority := r.bytes(), r.bytes(), r.bytes()
	signed := unsafeBlob[:len(unsafeBlob)-len(r.rest)]
	if signature, at := r.bytes(), uint64(now.Unix()); forHost && from <= at && at < until && len(critical) == 0 && verify(authority, signed, signature) {
		key.authority = authority
		for len(names.rest) > 0 && !names.short {
			key.principals = append(key.principals, names.text())
		}
	}
	return key, r.done()
}

// verify reports whether the plain key made signature over data. Like
// OpenSSH, it takes no SHA-1 and no DSA.
func verify(unsafeKey, data, unsafeSignature []byte) bool {
	key, outer := reader{rest: unsafeKey}, reader{rest: unsafeSignature}
	kind, algorithm, signature := key.text(), outer.text(), outer.bytes()
	if !outer.done() || kind != "ssh-rsa" && kind != algorithm {
		return false
	}
	switch kind {
	case "ssh-ed25519":
		point := key.bytes()
		return key.done() && len(point) == ed25519.PublicKeySize && ed25519.Verify(point, data, signature)
	case "ecdsa-sha2-nistp256":
		return verifyECDSA(elliptic.P256(), crypto.SHA256, &key, data, signature)
	case "ecdsa-sha2-nistp384":
		return verifyECDSA(elliptic.P384(), crypto.SHA384, &key, data, signature)
	case "ecdsa-sha2-nistp521":
		return verifyECDSA(elliptic.P521(), crypto.SHA512, &key, data, signature)
	case "ssh-rsa":
		hash, known := map[string]crypto.Hash{"rsa-sha2-256": crypto.SHA256, "rsa-sha2-512": crypto.SHA512}[algorithm]
		e, n := key.bytes(), key.bytes()
		if !known || !key.done() || len(e) > 4 || len(n) > maxRSABytes {
			return false
		}
		public := &rsa.PublicKey{E: int(integer(e).Int64()), N: integer(n)}
		// Some servers leave out a signature's leading zeros.
		signature = append(bytes.Repeat([]byte{0}, max(0, public.Size()-len(signature))), signature...)
		return rsa.VerifyPKCS1v15(public, hash, digest(hash, data), signature) == nil
	}
	return false
}

func verifyECDSA(curve elliptic.Curve, hash crypto.Hash, key *reader, data, signature []byte) bool {
	key.bytes() // The curve's name, which the key's kind has given.
	public, err := ecdsa.ParseUncompressedPublicKey(curve, key.bytes())
	pair := reader{rest: signature}
	r, s := integer(pair.bytes()), integer(pair.bytes())
	return err == nil && key.done() && pair.done() && ecdsa.Verify(public, digest(hash, data), r, s)
}

func integer(b []byte) *big.Int { return new(big.Int).SetBytes(b) }

func digest(hash crypto.Hash, data []byte) []byte {
	h := hash.New()
	h.Write(data)
	return h.Sum(nil)
}
