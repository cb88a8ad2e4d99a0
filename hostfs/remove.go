package hostfs

import (
	"context"
	"strings"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// maxDepth bounds the descriptors that a walk holds open.
const maxDepth = 512

// Removable fails unless judge lets p and all below it go. Without recursive,
// a folder must be empty.
func (p *Place) Removable(ctx context.Context, judge Judge, recursive bool) error {
	if p.Path == "." {
		return spec.Errorf(spec.ProtectedPathDenied, "the workspace itself cannot be removed").WithHint("name a path inside it")
	}
	if err := judge.MayWrite(p.Object()); err != nil || !p.Is(unix.S_IFDIR) {
		return err
	}
	if recursive {
		return p.removal(ctx, judge, func(*Place) error { return nil }).descend(p, 0)
	}
	entries, err := p.Entries()
	if len(entries) > 0 {
		return spec.Errorf(spec.WrongFileType, "%q is a folder that is not empty", p.Path).WithHint("ask for a recursive removal")
	}
	return err
}

// Remove removes p, and with recursive all below it, following no link. It
// judges each name again as it goes, so it can stop part of the way; Removable
// makes that rare. The count holds with an error too.
func (p *Place) Remove(ctx context.Context, judge Judge, recursive bool) (removed int, err error) {
	r := p.removal(ctx, judge, func(q *Place) error {
		err := q.Unlink()
		if err == nil {
			removed++
		}
		return err
	})
	if err = p.stillThere(); err != nil {
		return 0, err
	}
	r.shallow = !recursive
	if err = r.descend(p, 0); err == nil {
		err = failure(p.Path, syncFolder(p.dir))
	}
	return removed, err
}

type removal struct {
	ctx     context.Context
	judge   Judge
	top     string
	shallow bool
	// act comes to a folder after its entries.
	act func(*Place) error
}

func (p *Place) removal(ctx context.Context, judge Judge, act func(*Place) error) *removal {
	return &removal{ctx: ctx, judge: judge, top: p.Path, act: act}
}

func (r *removal) descend(p *Place, depth int) error {
	if err := r.ctx.Err(); err != nil || p.Stat == nil {
		return err
	}
	if depth > maxDepth {
		return spec.Errorf(spec.LimitExceeded, "%q is more than %d folders deep", r.top, maxDepth).WithHint("remove it with a command")
	}
	if err := r.allowed(p); err != nil {
		return err
	}
	if p.Is(unix.S_IFDIR) && !r.shallow {
		entries, err := p.Entries()
		if err != nil {
			return err
		}
		for _, e := range entries {
			child, err := p.Child(e.Name())
			if err == nil {
				err = r.descend(child, depth+1)
				child.Close()
			}
			if err != nil {
				return err
			}
		}
	}
	return r.act(p)
}

// allowed waives the protection of a git folder that goes together with its
// checkout: no repository is left for the host to run anything in.
func (r *removal) allowed(p *Place) error {
	if below := strings.TrimPrefix(p.Path, r.top); strings.Contains(below+"/", "/.git/") {
		return r.judge.MayRead(p.Object())
	}
	return r.judge.MayWrite(p.Object())
}
