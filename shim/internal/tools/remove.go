package tools

import (
	"context"
	"path"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/shim/internal/dispatch"
	"realm/shim/tool"
	"realm/spec"
)

func checkRemove(r *request, p *tool.RemoveParams) error {
	if err := checkPath(r, p.Path, true); err != nil {
		return err
	}
	r.Detail["recursive"] = p.Recursive
	// As rm does: "link/." would reach through a link that is itself never followed.
	if last := path.Base(p.Path); last == ".." || last == "." {
		return spec.Errorf(spec.SchemaInvalid, `a path to remove must not end in "." or ".."`).WithHint("name the folder itself; the workspace cannot be removed")
	}
	return nil
}

func remove(ctx context.Context, r *request, p *tool.RemoveParams) (action, error) {
	locked, err := lockPlace(ctx, r, p.Path, func(r *request, place dispatch.Place) error { return r.Judge().MayWrite(place.Object()) })
	if err == nil {
		err = locked.Removable(ctx, r.Judge(), p.Recursive)
	}
	return action{Durable: true, Run: func(ctx context.Context, a *admitted) (any, error) {
		result := &tool.RemoveResult{Status: tool.Absent}
		err := changePlace(ctx, a, p.Path, locked, func(place *hostfs.Place) (err error) {
			if place.Stat != nil {
				result.Status, result.Path, result.Kind = tool.Found, place.Path, kindAt(place)
				result.Removed, err = place.Remove(ctx, a.Session.Judge(), p.Recursive)
			}
			a.Detail["removed"] = result.Removed
			return err
		})
		if err != nil && result.Removed == 0 {
			return nil, err
		}
		result.Warning, result.Notices = a.Warning, a.Notices
		return result, err
	}}, err
}

func kindAt(place *hostfs.Place) tool.Kind {
	switch {
	case place.Is(unix.S_IFREG):
		return tool.KindFile
	case place.Is(unix.S_IFDIR):
		return tool.KindDirectory
	case place.Is(unix.S_IFLNK):
		return tool.KindSymlink
	}
	return tool.KindOther
}
