// Package sshagent lends the user's ssh agent to commands, for logging in to
// the granted hosts and for nothing else. It trusts the user's agent, ssh config
// and known_hosts, and no byte from a command.
//
// OpenSSH 8.9 and later tell the agent which server they reached: the server's
// key, and its signature over the session's identifier (session-bind, in
// OpenSSH's PROTOCOL.agent). The filter checks that proof itself, since not every
// agent does, and then passes only a request to log in to that very session.
// The identifier is a hash over the server's key, so the result is of no use at
// any other server.
//
// It does not limit what is done after logging in.
package sshagent

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"realm/spec"
)

// turnLimit bounds one request and its answer. The user may have to touch a
// security key or confirm in a window.
const turnLimit = 2 * time.Minute

// Filter stands between commands and the user's agent.
type Filter struct {
	Hosts []Host
	// Record hears of each login and refusal before it takes effect. An error
	// turns a login away.
	Record func(to spec.Endpoint, refusal *spec.Error) error
}

// Serve answers one client until it hangs up or ctx ends.
func (f *Filter) Serve(ctx context.Context, client net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := conversation{Filter: f, dial: func(path string) (io.ReadWriter, error) {
		agent, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if err == nil {
			context.AfterFunc(ctx, func() { agent.Close() })
		}
		return agent, err
	}}
	context.AfterFunc(ctx, func() { client.Close() })
	turn := time.AfterFunc(turnLimit, cancel)
	defer turn.Stop()
	for {
		request, err := readMessage(client)
		if turn.Reset(turnLimit); err != nil || writeMessage(client, c.answer(request)) != nil {
			return
		}
	}
}

// conversation is one client's connection.
type conversation struct {
	*Filter
	dial func(path string) (io.ReadWriter, error)
	// bound says that the client has had its one try. The rest is set if that succeeded.
	bound            bool
	host             *Host
	hostKey, session []byte
	agent            io.ReadWriter
}

func (c *conversation) answer(unsafeRequest []byte) []byte {
	switch r := (&reader{rest: unsafeRequest}); r.number(1) {
	case msgExtension:
		if r.text() == "session-bind@openssh.com" && c.bind(r, unsafeRequest) {
			return []byte{msgSuccess}
		}
	case msgList:
		return c.identities()
	case msgSign:
		if c.admit(r) {
			if reply, err := c.ask(unsafeRequest); err == nil {
				return reply
			}
		}
	}
	return []byte{msgFailure}
}

func (c *conversation) bind(r *reader, request []byte) bool {
	blob, session, signature, forwarding := r.bytes(), r.bytes(), r.bytes(), r.number(1) != 0
	key, ok := parseHostKey(blob, time.Now())
	if c.bound || forwarding {
		c.bound, c.host = true, nil
		return c.refuse(spec.Endpoint{}, spec.Errorf(spec.PolicyDenied, "the user's ssh agent cannot be forwarded, or used for a second session").WithHint("leave out ssh -A"))
	}
	c.bound = true
	var host *Host
	// The signature comes last: only a key that the user knows is worth the arithmetic.
	if ok && r.done() {
		host = c.hostWith(key)
	}
	switch {
	case host == nil || len(session) < minSessionBytes || !verify(key.plain, session, signature):
		return c.refuse(spec.Endpoint{}, spec.Errorf(spec.PolicyDenied, "ssh gets no key for a server that does not prove to be a granted git host").
			WithHint("the user can connect once outside the sandbox, so that known_hosts has its key, and then run: realmctl allow --git HOST"))
	case len(host.Grant.Push) > 0:
		return c.refuse(host.To, spec.Errorf(spec.PolicyDenied, "ssh gets no key for %s: its grant limits the refs to push, which only HTTPS can enforce", host.Grant).
			WithHint("use the repository's https:// URL"))
	}
	var err error
	if c.agent, err = c.dial(host.Agent); err == nil {
		// A key that the user has tied to destinations needs the agent to hear this too.
		_, err = c.ask(request)
	}
	if err != nil {
		return c.refuse(host.To, spec.Errorf(spec.EgressFailed, "the user's ssh agent does not answer").
			WithHint("the user can start one, add a key with ssh-add, and run in that terminal: %s", host.allowLine()))
	}
	c.host, c.hostKey, c.session = host, blob, session
	return true
}

// minSessionBytes is the shortest hash that a key exchange uses.
const minSessionBytes = 20

// hostWith prefers a host whose pushes are limited: two names may share a key,
// and the limit must not be avoided by way of the other.
func (f *Filter) hostWith(key hostKey) (found *Host) {
	for i := range f.Hosts {
		if h := &f.Hosts[i]; h.knows(key) && (found == nil || len(h.Grant.Push) > 0) {
			found = h
		}
	}
	return found
}

// identities lists no key until the server is known, and never a key's
// comment, which often names a file or a machine.
func (c *conversation) identities() []byte {
	var count uint32
	var keys []byte
	if c.host != nil {
		reply, _ := c.ask([]byte{msgList})
		r := reader{rest: reply}
		for listed := r.number(1) == msgIdentities && r.number(4) > 0; listed && len(r.rest) > 0 && !r.short; {
			if key, _ := r.bytes(), r.bytes(); !r.short && c.host.offers(key) {
				count, keys = count+1, appendString(appendString(keys, key), nil)
			}
		}
		if count == 0 {
			c.refuse(c.host.To, spec.Errorf(spec.EgressFailed, "the user's ssh agent holds no key for %s", c.host.Grant).WithHint("the user can add one with ssh-add, outside the sandbox"))
		}
	}
	return append(binary.BigEndian.AppendUint32([]byte{msgIdentities}, count), keys...)
}

func (c *conversation) admit(r *reader) bool {
	key, data, _ := r.bytes(), r.bytes(), r.number(4)
	if c.host == nil || !r.done() || !c.host.offers(key) || !c.isLogin(data, key) {
		return c.refuse(spec.Endpoint{}, spec.Errorf(spec.PolicyDenied, "the user's ssh agent signs only logins to a granted git host").
			WithHint("to sign commits, the user can run, outside the sandbox: realmctl allow --sign"))
	}
	return c.Record(c.host.To, nil) == nil
}

// isLogin reports whether data is the request of RFC 4252, section 7, to log
// in to the bound session with key, or OpenSSH's form that adds the server's key.
func (c *conversation) isLogin(unsafeData, key []byte) bool {
	const userAuthRequest = 50
	r := reader{rest: unsafeData}
	session, message, _, service := r.bytes(), r.number(1), r.bytes(), r.text()
	method, signed, _, offered := r.text(), r.number(1), r.bytes(), r.bytes()
	known := method == "publickey" || method == "publickey-hostbound-v00@openssh.com" && bytes.Equal(r.bytes(), c.hostKey)
	return known && r.done() && bytes.Equal(session, c.session) && message == userAuthRequest &&
		service == "ssh-connection" && signed == 1 && bytes.Equal(offered, key)
}

func (c *conversation) ask(request []byte) ([]byte, error) {
	writeErr := writeMessage(c.agent, request)
	reply, err := readMessage(c.agent)
	return reply, errors.Join(writeErr, err)
}

// refuse returns false. The refusal stands whether or not it could be recorded.
func (c *conversation) refuse(to spec.Endpoint, why *spec.Error) bool {
	_ = c.Record(to, why)
	return false
}

func holds(keys [][]byte, key []byte) bool {
	return slices.ContainsFunc(keys, func(k []byte) bool { return bytes.Equal(k, key) })
}
