package dispatch

import (
	"context"
	"path"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/shim/tool"
	"realm/spec"
)

func checkRemove(c *Call, p *tool.RemoveParams) error {
	if err := checkPath(c, p.Path, true); err != nil {
		return err
	}
	c.Detail["recursive"] = p.Recursive
	// As rm does: "link/." would reach through a link that is itself never followed.
	if last := path.Base(p.Path); last == ".." || last == "." {
		return spec.Errorf(spec.SchemaInvalid, `a path to remove must not end in "." or ".."`).WithHint("name the folder itself; the workspace cannot be removed")
	}
	return nil
}

func (d *Dispatcher) remove(ctx context.Context, c *Call, p *tool.RemoveParams) (any, error) {
	result := &tool.RemoveResult{Status: tool.Absent}
	allow := func(_ context.Context, place *hostfs.Place) error { return d.session.Judge().MayWrite(place.Object()) }
	prepare := func(ctx context.Context, place *hostfs.Place) error {
		return place.Removable(ctx, d.session.Judge(), p.Recursive)
	}
	err := d.changing(ctx, c, p.Path, allow, prepare, func(ctx context.Context, place *hostfs.Place) (err error) {
		if place.Stat != nil {
			result.Status, result.Path, result.Kind = tool.Found, place.Path, kindAt(place)
			result.Removed, err = place.Remove(ctx, d.session.Judge(), p.Recursive)
		}
		c.Detail["removed"] = result.Removed
		return err
	})
	if err != nil && result.Removed == 0 {
		return nil, err
	}
	result.Warning, result.Notices = c.Warning, c.Notices
	return result, err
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
