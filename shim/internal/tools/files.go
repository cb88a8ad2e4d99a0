package tools

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/shim/internal/dispatch"
	"realm/shim/tool"
	"realm/spec"
)

// maxListedBytes of names and text fit one message however they are escaped.
const maxListedBytes = 600 << 10

// checkPath also puts the path in the audit line of a call that is refused.
func checkPath(r *request, path string, required bool) error {
	r.Detail["path"] = path[:min(len(path), unix.PathMax)]
	if required && path == "" {
		return spec.Errorf(spec.SchemaInvalid, "path is required")
	}
	return nil
}

// noteResolved records where links led, if that is not what the caller said.
func noteResolved(r *request, place dispatch.Place) {
	if place.Path != r.Detail["path"] {
		r.Detail["resolved"] = place.Path
	}
}

// viewing plans a call that only looks at a path. look gets nil if the path is absent.
func viewing(r *request, unsafePath string, look func(context.Context, *admitted, *hostfs.Place) (any, error)) (action, error) {
	place, err := r.Find(unsafePath)
	if err == nil {
		noteResolved(r, place)
		// An absent path is judged too. Otherwise the choice between a refusal and absent would
		// show which files a credential folder holds.
		err = r.Judge().MayRead(place.Object())
	} else if spec.CodeOf(err) == spec.NotFound {
		err = nil
	}
	return action{Run: func(ctx context.Context, a *admitted) (any, error) {
		if place.Stat == nil {
			a.Detail["status"] = tool.Absent
			return look(ctx, a, nil)
		}
		return look(ctx, a, place.Unseal(a))
	}}, err
}

// lockPlace finds a path that is to be changed, and locks it. allow runs before
// the lock, so that a refusal waits for nobody, and again under it, on what is there by then.
func lockPlace(ctx context.Context, r *request, unsafePath string, allow func(*request, dispatch.Place) error) (place dispatch.Place, err error) {
	if place, err = r.FindName(unsafePath); err != nil {
		return place, err
	}
	noteResolved(r, place)
	if err := allow(r, place); err != nil {
		return place, err
	}
	if err := r.Lock(ctx, place.Path); err != nil {
		return place, err
	}
	if place, err = r.At(place.Path); err != nil {
		return place, err
	}
	return place, allow(r, place)
}

// changePlace runs change as one step of the history, named after the path that the caller gave.
func changePlace(ctx context.Context, a *admitted, given string, locked dispatch.Place, change func(*hostfs.Place) error) error {
	w, place := fileWork(a, a.Tool+" "+given), locked.Unseal(a)
	return w.observed(ctx, func() error {
		place.Observe(w.span.Observer())
		return change(place)
	})
}

func fileWork(a *admitted, summary string) *work {
	return &work{admitted: a, how: byFileTool, summary: clip(summary)}
}

// contentPipe is the shim's end of a streamed file. The client never gets a
// descriptor of the file itself, which would outlast every check.
type contentPipe struct {
	ctx    context.Context
	stream *dispatch.Stream
	end    *os.File
	// received counts towards tool.MaxFileBytes.
	received int64
}

func openContent(ctx context.Context, s *dispatch.Stream, outward bool) (*contentPipe, error) {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, spec.Errorf(spec.IOFailed, "cannot make a pipe: %w", err)
	}
	if outward {
		ours, theirs = theirs, ours
	}
	if err := s.Open(theirs); err != nil {
		ours.Close()
		return nil, err
	}
	context.AfterFunc(ctx, func() { ours.Close() })
	return &contentPipe{ctx: ctx, stream: s, end: ours}, nil
}

// Read ends only once the client has committed: a client that dies also closes
// its pipe, and half a file must not be taken for the whole.
func (p *contentPipe) Read(b []byte) (int, error) {
	n, err := p.end.Read(b)
	if p.received += int64(n); p.received > tool.MaxFileBytes {
		return 0, errFileTooLarge()
	}
	if err == nil {
		return n, nil
	}
	if errors.Is(err, io.EOF) {
		select {
		case <-p.stream.Committed:
			return n, io.EOF
		case <-p.ctx.Done():
		}
	}
	return n, context.Canceled
}

// Write fails only when the client has stopped listening.
func (p *contentPipe) Write(b []byte) (int, error) {
	n, err := p.end.Write(b)
	if err != nil {
		return n, context.Canceled
	}
	return n, nil
}

func errFileTooLarge() error {
	return spec.Errorf(spec.LimitExceeded, "the file is over the limit of %d GiB", tool.MaxFileBytes>>30).WithHint("handle it with a command")
}
