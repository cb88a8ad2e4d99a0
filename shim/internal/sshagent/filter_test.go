package sshagent

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"realm/spec"
)

// The messages and signatures in these tests are x/crypto's, which shares no
// code with the filter.

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func seededKey(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
}

func seededSigner(seed byte) ssh.Signer { return must(ssh.NewSignerFromKey(seededKey(seed))) }

var (
	userKey, serverKey, strangerKey, authorityKey = seededSigner(1), seededSigner(2), seededSigner(3), seededSigner(4)
	sessionID                                     = bytes.Repeat([]byte{7}, 32)
)

func blob(s ssh.Signer) []byte { return s.PublicKey().Marshal() }

func knowing(keys ...ssh.Signer) Host {
	h := Host{name: "git.example.com", known: map[string][][]byte{markAuthority: {blob(authorityKey)}}}
	for _, key := range keys {
		h.known[""] = append(h.known[""], blob(key))
	}
	return h
}

type bindMessage struct {
	Extension                   string `sshtype:"27"`
	HostKey, Session, Signature []byte
	Forwarding                  bool
}

func bindTo(server ssh.Signer) bindMessage {
	return bindMessage{"session-bind@openssh.com", blob(server), sessionID, ssh.Marshal(must(server.Sign(rand.Reader, sessionID))), false}
}

type login struct {
	Session               []byte
	Message               byte
	User, Service, Method string
	Signed                bool
	Algorithm             string
	Key                   []byte
	Rest                  []byte `ssh:"rest"`
}

func plainLogin() login {
	return login{sessionID, 50, "git", "ssh-connection", "publickey", true, ssh.KeyAlgoED25519, blob(userKey), nil}
}

func signRequest(data []byte) []byte {
	return ssh.Marshal(struct {
		Key   []byte `sshtype:"13"`
		Data  []byte
		Flags uint32
	}{blob(userKey), data, 0})
}

// converse returns a connection to a filter whose agent holds userKey.
func converse(t testing.TB, hosts ...Host) *conversation {
	keyring := agent.NewKeyring()
	if err := keyring.Add(agent.AddedKey{PrivateKey: seededKey(1), Comment: "me@laptop"}); err != nil {
		t.Fatal(err)
	}
	filter := &Filter{Hosts: hosts, Record: func(spec.Endpoint, *spec.Error) error { return nil }}
	return &conversation{Filter: filter, dial: func(string) (io.ReadWriter, error) {
		ours, theirs := net.Pipe()
		t.Cleanup(func() { ours.Close() })
		go agent.ServeAgent(keyring, theirs) //nolint:errcheck // It ends with the pipe.
		return ours, nil
	}}
}

const msgSignature = 14

func logsIn(c *conversation, bind bindMessage, l login) bool {
	c.answer(ssh.Marshal(bind))
	return c.answer(signRequest(ssh.Marshal(l)))[0] == msgSignature
}

func TestOnlyALoginToTheBoundSessionIsSigned(t *testing.T) {
	hostBound := func(server ssh.Signer) func(*bindMessage, *login) {
		return func(_ *bindMessage, l *login) {
			l.Method, l.Rest = "publickey-hostbound-v00@openssh.com", appendString(nil, blob(server))
		}
	}
	for name, c := range map[string]struct {
		change func(*bindMessage, *login)
		want   bool
	}{
		"plain":                {func(*bindMessage, *login) {}, true},
		"host-bound":           {hostBound(serverKey), true},
		"bound to another":     {hostBound(strangerKey), false},
		"an unknown server":    {func(b *bindMessage, _ *login) { *b = bindTo(strangerKey) }, false},
		"another's proof":      {func(b *bindMessage, _ *login) { b.Signature = bindTo(strangerKey).Signature }, false},
		"an unproven session":  {func(b *bindMessage, l *login) { b.Session, l.Session = make([]byte, 32), make([]byte, 32) }, false},
		"forwarded":            {func(b *bindMessage, _ *login) { b.Forwarding = true }, false},
		"never bound":          {func(b *bindMessage, l *login) { b.Extension, l.Session = "query", nil }, false},
		"another session":      {func(_ *bindMessage, l *login) { l.Session = make([]byte, 32) }, false},
		"another message":      {func(_ *bindMessage, l *login) { l.Message++ }, false},
		"another service":      {func(_ *bindMessage, l *login) { l.Service = "ssh-userauth" }, false},
		"another method":       {func(_ *bindMessage, l *login) { l.Method = "hostbased" }, false},
		"another key":          {func(_ *bindMessage, l *login) { l.Key = blob(strangerKey) }, false},
		"bytes after the last": {func(_ *bindMessage, l *login) { l.Rest = []byte{0} }, false},
	} {
		bind, l := bindTo(serverKey), plainLogin()
		if c.change(&bind, &l); logsIn(converse(t, knowing(serverKey)), bind, l) != c.want {
			t.Errorf("%s: want %v", name, c.want)
		}
	}
}

func TestWhatTheUserSetUpNarrowsIt(t *testing.T) {
	limited, revoked, picky := knowing(serverKey), knowing(serverKey), knowing(serverKey)
	limited.Grant.Push, revoked.known[markRevoked], picky.identities = []string{"agent/*"}, [][]byte{blob(serverKey)}, [][]byte{blob(strangerKey)}
	for name, hosts := range map[string][]Host{
		"limited pushes": {limited}, "a second name with the same key": {knowing(serverKey), limited, knowing(serverKey)},
		"a revoked key": {revoked}, "IdentitiesOnly": {picky},
	} {
		if logsIn(converse(t, hosts...), bindTo(serverKey), plainLogin()) {
			t.Errorf("%s: it signed", name)
		}
	}
	c := converse(t, knowing(serverKey))
	c.Record = func(spec.Endpoint, *spec.Error) error { return errors.New("the log is full") }
	if logsIn(c, bindTo(serverKey), plainLogin()) {
		t.Error("it signed with no audit line")
	}
}

func TestKeysAreListedOnlyOnceBoundAndNeverChanged(t *testing.T) {
	c, none := converse(t, knowing(serverKey)), []byte{msgIdentities, 0, 0, 0, 0}
	if got := c.answer([]byte{msgList}); !bytes.Equal(got, none) {
		t.Errorf("before binding: %q", got)
	}
	c.answer(ssh.Marshal(bindTo(serverKey)))
	const removeAll = 19
	if got := c.answer([]byte{removeAll}); got[0] != msgFailure {
		t.Errorf("removing the keys: %q", got)
	}
	if got := c.answer([]byte{msgList}); !bytes.Contains(got, blob(userKey)) || bytes.Contains(got, []byte("laptop")) {
		t.Errorf("once bound: %q", got)
	}
	if logsIn(c, bindTo(serverKey), plainLogin()) || !bytes.Equal(c.answer([]byte{msgList}), none) {
		t.Error("a second binding left the connection usable")
	}
}

func TestEveryKindOfHostKeyAndCertificate(t *testing.T) {
	rsaKey := must(ssh.NewSignerFromKey(must(rsa.GenerateKey(rand.Reader, 2048)))).(ssh.AlgorithmSigner)
	servers := []ssh.Signer{serverKey}
	for _, curve := range []elliptic.Curve{elliptic.P256(), elliptic.P384(), elliptic.P521()} {
		servers = append(servers, must(ssh.NewSignerFromKey(must(ecdsa.GenerateKey(curve, rand.Reader)))))
	}
	for algorithm, want := range map[string]bool{ssh.KeyAlgoRSASHA256: true, ssh.KeyAlgoRSASHA512: true, ssh.KeyAlgoRSA: false} {
		if verify(blob(rsaKey), sessionID, ssh.Marshal(must(rsaKey.SignWithAlgorithm(rand.Reader, sessionID, algorithm)))) != want {
			t.Errorf("%s: want %v", algorithm, want)
		}
	}
	for _, server := range append(servers, rsaKey) {
		bind := bindTo(server)
		if server == ssh.Signer(rsaKey) {
			bind.Signature = ssh.Marshal(must(rsaKey.SignWithAlgorithm(rand.Reader, sessionID, ssh.KeyAlgoRSASHA512)))
		}
		if !logsIn(converse(t, knowing(server)), bind, plainLogin()) || verify(blob(server), make([]byte, 32), bind.Signature) {
			t.Errorf("%s is not checked", server.PublicKey().Type())
		}
		for name, spoil := range map[string]func(*ssh.Certificate) ssh.Signer{
			"":                  func(*ssh.Certificate) ssh.Signer { return authorityKey },
			"another authority": func(*ssh.Certificate) ssh.Signer { return strangerKey },
			"another host":      func(c *ssh.Certificate) ssh.Signer { c.ValidPrincipals = []string{"example.com"}; return authorityKey },
			"a user's":          func(c *ssh.Certificate) ssh.Signer { c.CertType = ssh.UserCert; return authorityKey },
			"expired": func(c *ssh.Certificate) ssh.Signer {
				c.ValidBefore = uint64(time.Now().Unix() - 1)
				return authorityKey
			},
		} {
			cert := &ssh.Certificate{Key: server.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"a", "git.example.com"}, ValidBefore: ssh.CertTimeInfinity}
			if err := cert.SignCert(rand.Reader, spoil(cert)); err != nil {
				t.Fatal(err)
			}
			bind.HostKey = cert.Marshal()
			if logsIn(converse(t, knowing()), bind, plainLogin()) != (name == "") || !logsIn(converse(t, knowing(server)), bind, plainLogin()) {
				t.Errorf("%s, certificate %q", server.PublicKey().Type(), name)
			}
			cert.SignatureKey, cert.Serial = authorityKey.PublicKey(), 1
			if bind.HostKey = cert.Marshal(); logsIn(converse(t, knowing()), bind, plainLogin()) {
				t.Errorf("%s: an altered certificate passed", server.PublicKey().Type())
			}
		}
	}
}

func TestAnOversizedMessageEndsTheConnection(t *testing.T) {
	if _, err := readMessage(io.MultiReader(bytes.NewReader([]byte{0, 4, 0, 1}), rand.Reader)); err == nil {
		t.Error("it was read")
	}
}

// FuzzFilter requires that whatever is signed is a login to the one session
// that the known server has vouched for.
func FuzzFilter(f *testing.F) {
	cert := &ssh.Certificate{Key: serverKey.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"git.example.com"}, ValidBefore: ssh.CertTimeInfinity}
	_ = cert.SignCert(rand.Reader, authorityKey)
	certified := bindTo(serverKey)
	certified.HostKey = cert.Marshal()
	for _, bind := range []bindMessage{bindTo(serverKey), bindTo(strangerKey), certified} {
		f.Add(ssh.Marshal(bind), ssh.Marshal(plainLogin()))
	}
	f.Fuzz(func(t *testing.T, first, data []byte) {
		c := converse(t, knowing(serverKey))
		c.answer(first)
		if c.answer(data); c.answer(signRequest(data))[0] != msgSignature {
			return
		}
		var bind bindMessage
		var l login
		if err := errors.Join(ssh.Unmarshal(first, &bind), ssh.Unmarshal(data, &l)); err != nil || bind.Forwarding || !bytes.Contains(bind.HostKey, blob(serverKey)[19:]) ||
			!bytes.Equal(l.Session, sessionID) || l.Message != 50 || !slices.Contains([]string{"publickey", "publickey-hostbound-v00@openssh.com"}, l.Method) {
			t.Fatalf("signed %+v after %+v (%v)", l, bind, err)
		}
	})
}
