// Package signing signs git commits with the user's SSH or GPG key, which
// stays outside the sandbox. Inside, git runs the shim in place of gpg and
// ssh-keygen, and that hands the commit to the session. The session trusts the
// user's git config and signing program, and no byte from a command.
//
// It checks that what it signs is a commit, not who wrote it or what it says.
package signing

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"sync"
	"time"

	"realm/spec"
)

// Socket is where the session listens inside, while signing is granted.
const Socket = "/run/realm-sign.sock"

// signLimit gives the user time to type a passphrase or touch a key.
const signLimit = 2 * time.Minute

type request struct {
	// Format and Key name the key as git inside does, and Home is what ~ meant there.
	Format, Key, Home string
	Data              []byte
}

// reply is empty if the request is for another key than the user's.
type reply struct {
	Signature []byte
	Refusal   *spec.Error
}

// Server signs with one key.
type Server struct {
	Key Key
	// Record hears of each signature and refusal before it takes effect. An
	// error turns a signature away.
	Record func(refusal *spec.Error) error

	// turn keeps commands from starting many programs, or prompts, at once.
	turn sync.Mutex
}

// Serve answers one request.
func (s *Server) Serve(ctx context.Context, client net.Conn) {
	ctx, cancel := context.WithTimeout(ctx, signLimit)
	defer cancel()
	context.AfterFunc(ctx, func() { client.Close() })
	var r request
	// Base64 adds a third.
	if json.NewDecoder(io.LimitReader(client, 2*MaxCommitBytes)).Decode(&r) != nil {
		return
	}
	var answer reply
	if s.Key.asked(r) {
		if answer.Signature, answer.Refusal = s.sign(ctx, r.Data); answer.Refusal != nil {
			// The refusal stands whether or not it could be recorded.
			_ = s.Record(answer.Refusal)
		}
	}
	_ = json.NewEncoder(client).Encode(answer)
}

func (s *Server) sign(ctx context.Context, unsafeData []byte) ([]byte, *spec.Error) {
	switch {
	case len(unsafeData) > MaxCommitBytes:
		return nil, spec.Errorf(spec.LimitExceeded, "a commit to sign is at most 1 MiB").WithHint("shorten its message")
	case !isCommit(unsafeData):
		return nil, spec.Errorf(spec.PolicyDenied, "the user's key signs commits and nothing else").WithHint("the user can sign a tag, a push or a file outside the sandbox")
	}
	s.turn.Lock()
	defer s.turn.Unlock()
	if err := s.Record(nil); err != nil {
		return nil, spec.Classify(err, spec.AuditWriteFailed)
	}
	signature, err := s.Key.sign(ctx, unsafeData)
	if err == nil && len(signature) == 0 {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, spec.Errorf(spec.IOFailed, "the user's key did not sign: %w", err).
			WithHint("the user can unlock it with one `git commit -S` or ssh-add outside the sandbox, and run in that terminal: realmctl allow --sign")
	}
	return signature, nil
}
