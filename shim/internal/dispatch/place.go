package dispatch

import (
	"context"
	"io"

	"golang.org/x/sys/unix"

	"realm/hostfs"
)

// This file is how a Request looks at the workspace.

// Place is a path in the workspace, with the methods of [hostfs.Place] that only look.
type Place struct {
	Sealed[*hostfs.Place]
	looking
	// Path is relative and free of links. Stat is nil if nothing is there.
	Path string
	Stat *unix.Stat_t
}

type looking interface {
	Object() hostfs.Object
	Require(kind uint32) error
	Writable() error
	Removable(ctx context.Context, judge hostfs.Judge, recursive bool) error
	Match(ctx context.Context, sum string) error
	Read(ctx context.Context, dst io.Writer, part hostfs.Range) (hostfs.Reading, error)
}

func (r *Request) hold(p *hostfs.Place, err error) (Place, error) {
	if err != nil {
		return Place{}, err
	}
	r.onReturn(p.Close)
	return Place{Sealed[*hostfs.Place]{p}, p, p.Path, p.Stat}, nil
}

// Find follows every link in a path.
func (r *Request) Find(unsafePath string) (Place, error) {
	return r.hold(r.session.Workspace().Find(unsafePath))
}

// FindName is Find that does not follow a link in the path's last part.
func (r *Request) FindName(unsafePath string) (Place, error) {
	return r.hold(r.session.Workspace().FindName(unsafePath))
}

// At looks again at a Place's Path, and follows no link.
func (r *Request) At(path string) (Place, error) { return r.hold(r.session.Workspace().At(path)) }

// Lock keeps other calls from changing a Place's Path, and all below it.
func (r *Request) Lock(ctx context.Context, path string) error {
	unlock, err := r.session.Workspace().Lock(ctx, path, r.Client)
	if err == nil {
		r.onReturn(unlock)
	}
	return err
}

// Judge applies the path rules, to the workspace as it is now.
func (r *Request) Judge() hostfs.Judge { return r.session.Judge() }

// Unalias is [hostfs.Workspace.Unalias].
func (r *Request) Unalias(unsafePath string) string { return r.session.Workspace().Unalias(unsafePath) }

// RootGlob is [hostfs.Workspace.RootGlob].
func (r *Request) RootGlob(unsafeGlob string) (string, error) {
	return r.session.Workspace().RootGlob(unsafeGlob)
}
