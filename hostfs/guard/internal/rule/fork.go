package rule

import "bytes"

// This file has what differs in a fork. A path by way of Origin has two readings
// there: commands find the fork, and a program on the host that is opened in the
// fork's folder finds the real workspace, which this guard does not watch.

// inFork returns the fork's path for one in the real workspace, and any other as it is.
func (h *Host) inFork(path string) string {
	if h.Origin == "" || !Within(path, h.Origin) {
		return path
	}
	return h.Root + path[len(h.Origin):]
}

// unmapped is a world in which Follow takes no path for another.
type unmapped struct {
	World
	host Host
}

func (u *unmapped) Host() *Host { return &u.host }

func onHost(w World) World {
	u := &unmapped{w, *w.Host()}
	u.host.Origin = ""
	return u
}

// withOrigin has walkImports read the real workspace's files too.
type withOrigin struct {
	World
	fork *Host
}

func (w withOrigin) Tree(path string) *Tree { return w.World.Tree(w.fork.inFork(path)) }

func (w withOrigin) Hidden(path string, kind Kind) string {
	return w.World.Hidden(w.fork.inFork(path), kind)
}

// isCopy reports whether the real workspace's file holds nothing that commands
// cannot read in the fork. Only its own guard knows all of its credentials.
func isCopy(w World, copied, original string) bool {
	ours, err := w.Read(copied, MaxInstructionBytes)
	theirs, failed := w.Read(original, MaxInstructionBytes)
	return err == nil && failed == nil && bytes.Equal(ours, theirs)
}

// isForksWorktree reports whether the pointer of the checkout top is what git
// worktree add writes, and leads the host nowhere. It must name a place in the
// workspace's own git folder, where no command can later put a link.
func isForksWorktree(w World, top string, route Route) bool {
	r, host := repositoryAt(route.End), pointee(onHost(w), top)
	direct := len(route.Links)+len(route.Left)+len(host.Links) == 0
	return route.Mapped && direct && r.Own != r.Common && Within(r.Common, w.Host().Root+"/.git") && w.Kind(host.End) == Absent
}
