// Package acp speaks version 1 of the Agent Client Protocol, either as an agent
// that serves Realm's tools or as a relay for an agent inside the sandbox. It
// trusts the editor as far as the dispatcher trusts any agent surface, and a
// hosted agent not at all: the editor acts on the host, so whatever reaches it
// is a possible way out.
package acp

import (
	"context"
	"errors"
	"path/filepath"
	"sync"

	"realm/cmd/realmctl/internal/jsonrpc"
	"realm/spec"
)

const (
	protocolVersion = 1
	// maxPending bounds the requests of one peer that await an answer.
	maxPending = 1024

	cancelRequest = "$/cancel_request"
)

// object is JSON to be written, and members is JSON that was read.
type (
	object  = map[string]any
	members = map[string]jsonrpc.Raw
)

// failure turns err into a response's error, with a refusal as its data.
func failure(err error) *jsonrpc.Error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return e
	}
	if errors.Is(err, context.Canceled) {
		err = spec.Errorf(spec.Cancelled, "the request was cancelled")
	}
	e, code := spec.Classify(err, spec.Internal), jsonrpc.InternalError
	switch e.Code {
	case spec.Cancelled:
		code = jsonrpc.RequestCancelled
	case spec.NotFound:
		code = jsonrpc.ResourceNotFound
	case spec.SchemaInvalid, spec.PathEscape, spec.CredentialPathDenied, spec.ProtectedPathDenied, spec.WrongFileType:
		code = jsonrpc.InvalidParams
	}
	// Most agents show their model only the message.
	return &jsonrpc.Error{Code: code, Message: e.Error() + "\nhint: " + e.Hint, Data: e}
}

func methodNotFound(method string) *jsonrpc.Error {
	return jsonrpc.Errorf(jsonrpc.MethodNotFound, "Method not found: %.64q", method)
}

func tooManyPending() *jsonrpc.Error {
	return failure(spec.Errorf(spec.LimitExceeded, "%d requests already await an answer", maxPending).WithHint("wait for some to end"))
}

func idInUse() *jsonrpc.Error {
	return jsonrpc.Errorf(jsonrpc.InvalidRequest, "Invalid Request: a request with this id awaits its answer")
}

// inside returns dir by the name that it has in the sandbox, which lacks the
// links that lead to the workspace on the host.
func inside(dir, workspace string) (string, error) {
	if !filepath.IsAbs(dir) {
		return "", spec.Errorf(spec.SchemaInvalid, "the folder %.256q is not an absolute path", dir)
	}
	// Resolve works through the path segment by segment, so a peer's overlong path is refused unresolved.
	if len(dir) <= 4096 {
		if resolved := spec.Resolve(dir); spec.Within(resolved, workspace) {
			return resolved, nil
		}
	}
	return "", spec.Errorf(spec.PathEscape, "the folder %.256q is outside the workspace %q", dir, workspace).
		WithHint("start `realmctl acp` in that project, or name it with --workspace")
}

// work is the requests that Realm itself is serving for one peer.
type work struct {
	ctx     context.Context
	running sync.WaitGroup

	mu      sync.Mutex
	cancels map[string]context.CancelFunc
}

func newWork(ctx context.Context) *work {
	return &work{ctx: ctx, cancels: map[string]context.CancelFunc{}}
}

// start serves a request without holding up those behind it.
func (w *work) start(id jsonrpc.Raw, reply jsonrpc.Reply, serve func(context.Context) (any, error)) {
	key := jsonrpc.Key(id)
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.cancels[key] != nil:
		reply(nil, idInUse())
	case len(w.cancels) >= maxPending:
		reply(nil, tooManyPending())
	default:
		ctx, cancel := context.WithCancel(w.ctx)
		w.cancels[key] = cancel
		w.running.Go(func() {
			defer cancel()
			result, err := serve(ctx)
			// The peer may reuse the id as soon as it has the answer, so forget the id first.
			w.mu.Lock()
			delete(w.cancels, key)
			w.mu.Unlock()
			reply(result, failure(err))
		})
	}
}

// cancel takes the parameters of $/cancel_request, and reports whether they
// name a request of w's.
func (w *work) cancel(params jsonrpc.Raw) bool {
	var p struct {
		RequestID jsonrpc.Raw `json:"requestId"`
	}
	_ = jsonrpc.Decode(params, &p)
	w.mu.Lock()
	defer w.mu.Unlock()
	cancel := w.cancels[jsonrpc.Key(p.RequestID)]
	if cancel != nil {
		cancel()
	}
	return cancel != nil
}
