package dispatch

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/shim/tool"
	"realm/spec"
)

// maxListedBytes of names and text fit one message however they are escaped.
const maxListedBytes = 600 << 10

// checkPath also puts the path in the audit line of a call that is refused.
func checkPath(c *Call, path string, required bool) error {
	c.Detail["path"] = path[:min(len(path), unix.PathMax)]
	if required && path == "" {
		return spec.Errorf(spec.SchemaInvalid, "path is required")
	}
	return nil
}

// noteResolved records where links led, if that is not what the caller said.
func noteResolved(c *Call, place *hostfs.Place) {
	if place.Path != c.Detail["path"] {
		c.Detail["resolved"] = place.Path
	}
}

// viewing admits a call that only looks, and runs look unless the path is absent.
func (d *Dispatcher) viewing(ctx context.Context, c *Call, unsafePath string, look func(context.Context, *hostfs.Place) error) (tool.Presence, error) {
	place, err := d.session.Workspace().Find(unsafePath)
	if err == nil {
		defer place.Close()
		noteResolved(c, place)
		// Also if absent, or a credential folder would give away what it holds.
		err = d.session.Judge().MayRead(place.Object())
	} else if spec.CodeOf(err) == spec.NotFound {
		err = nil
	}
	if err != nil {
		return "", err
	}
	if err := d.admit(c, false); err != nil {
		return "", err
	}
	if place == nil || place.Stat == nil {
		c.Detail["status"] = tool.Absent
		return tool.Absent, nil
	}
	return tool.Found, d.untilStopping(ctx, func(ctx context.Context) error { return look(ctx, place) })
}

// changing judges a path, locks it, and runs change between the observers.
// allow runs before the lock, so that a refusal waits for nobody, and again
// under it, on what is there by then. The call is on record before change runs.
func (d *Dispatcher) changing(ctx context.Context, c *Call, unsafePath string, allow, prepare, change func(context.Context, *hostfs.Place) error) error {
	workspace := d.session.Workspace()
	return d.untilStopping(ctx, func(ctx context.Context) error {
		named, err := workspace.FindName(unsafePath)
		if err != nil {
			return err
		}
		noteResolved(c, named)
		err = allow(ctx, named)
		if named.Close(); err != nil {
			return err
		}
		unlock, err := workspace.Lock(ctx, named.Path, c.Client)
		if err != nil {
			return err
		}
		defer unlock()
		place, err := workspace.At(named.Path)
		if err != nil {
			return err
		}
		defer place.Close()
		if err := allow(ctx, place); err != nil {
			return err
		}
		if err := prepare(ctx, place); err != nil {
			return err
		}
		if err := d.admit(c, true); err != nil {
			return err
		}
		return d.observed(ctx, c, byFileTool, func() error {
			place.Observe(c.span.Observer())
			return change(ctx, place)
		})
	})
}

// untilStopping keeps a slow client from holding up the session's end.
func (d *Dispatcher) untilStopping(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-d.session.Stopping():
			cancel()
		case <-ctx.Done():
		}
	}()
	err := do(ctx)
	if errors.Is(err, context.Canceled) && isClosed(d.session.Stopping()) {
		return spec.Errorf(spec.RealmStopping, "the session was ended during the call")
	}
	return err
}

// contentPipe is the shim's end of a streamed file. The client never gets a
// descriptor of the file itself, which would outlast every check.
type contentPipe struct {
	ctx    context.Context
	stream *Stream
	end    *os.File
	// received counts towards tool.MaxFileBytes.
	received int64
}

func openContent(ctx context.Context, s *Stream, outward bool) (*contentPipe, error) {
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
