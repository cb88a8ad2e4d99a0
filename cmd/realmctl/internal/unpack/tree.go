package unpack

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// maxHops is the kernel's limit on the links in one path.
const maxHops = 40

// followedPerEntry, times Limits.Entries, bounds the total bytes of link targets that are
// followed. Without a bound, a small layer could take very long to resolve. A merged /usr needs
// eight for each entry.
const followedPerEntry = 128

// node is what the tree holds at one name. Every path is resolved among nodes,
// so the kernel is only ever given paths that are free of links.
type node struct {
	parent *node
	name   string
	// children is nil unless it is a folder.
	children map[string]*node
	// target is empty unless it is a link.
	target   string
	modified time.Time
	// layer is the number of the last layer that wrote this node, or something below it.
	layer int
	// cleared is the number of the last layer that whited out this folder's earlier content.
	cleared int
	size    int64
}

// path is relative to the root.
func (n *node) path() string {
	names := []string{}
	for ; n.parent != nil; n = n.parent {
		names = append(names, n.name)
	}
	slices.Reverse(names)
	return path.Join(".", strings.Join(names, "/"))
}

// folder follows a path as the kernel would inside the image, where no link and
// no .. leads above the root. Without create it returns nil if there is no folder.
func (t *Tree) folder(unsafePath string, create bool) (*node, error) {
	at, pending := t.top, strings.Split(unsafePath, "/")
	for hops := 0; len(pending) > 0; {
		name := pending[0]
		pending = pending[1:]
		switch next := at.children[name]; {
		case name == "" || name == ".":
		case name == "..":
			at = cmp.Or(at.parent, at)
		case next != nil && next.children != nil:
			at = next
		case next != nil && next.target != "":
			if hops++; hops > maxHops {
				return nil, errors.New("its path has a loop of links")
			}
			if t.followed += int64(len(next.target)); t.followed > followedPerEntry*int64(t.limits.Entries) {
				return nil, overLimit("its paths lead through too many links")
			}
			if path.IsAbs(next.target) {
				at = t.top
			}
			pending = append(strings.Split(next.target, "/"), pending...)
		case !create:
			return nil, nil
		case next != nil:
			return nil, fmt.Errorf("%.200q is not a folder", next.path())
		default:
			made, err := t.mkdir(at, name)
			if err != nil {
				return nil, err
			}
			at = made
		}
	}
	return at, nil
}

func (t *Tree) mkdir(parent *node, name string) (*node, error) {
	n := &node{parent: parent, name: name, children: map[string]*node{}}
	return n, t.add(n, func(dir *os.Root) error { return errors.Join(dir.Mkdir(name, 0o755), dir.Chmod(name, 0o755)) })
}

// add puts n in place of whatever has its name. create makes it in its folder on disk.
func (t *Tree) add(n *node, create func(dir *os.Root) error) error {
	if err := t.count(); err != nil {
		return err
	}
	// A short name can lead far down, through links.
	if at := n.path(); len(at) > maxPathBytes || strings.Count(at, "/") >= maxDepth {
		return tooDeep()
	}
	if err := t.remove(n.parent.children[n.name]); err != nil {
		return err
	}
	dir, err := t.enter(n.parent)
	if err != nil {
		return err
	}
	// The name is a slice of the entry's whole path. Copy it, or that path would stay in memory too.
	n.name = strings.Clone(n.name)
	n.parent.children[n.name] = n
	t.touch(n)
	return create(dir)
}

// touch marks n and the folders above it as written by the current layer, so that this layer's
// whiteouts do not remove them.
func (t *Tree) touch(n *node) {
	for ; n != nil && n.layer != t.layer; n = n.parent {
		n.layer = t.layer
	}
}

// enter opens a folder. Archives list a folder's files together, so the last is kept open.
func (t *Tree) enter(n *node) (*os.Root, error) {
	if t.entered != n {
		dir, err := t.root.OpenRoot(n.path())
		if err != nil {
			return nil, err
		}
		t.leave()
		t.entered, t.dir = n, dir
	}
	return t.dir, nil
}

func (t *Tree) leave() {
	if t.dir != nil {
		t.dir.Close()
	}
	t.entered, t.dir = nil, nil
}

// remove does nothing for nil.
func (t *Tree) remove(n *node) error {
	if n == nil {
		return nil
	}
	delete(n.parent.children, n.name)
	return t.root.RemoveAll(n.path())
}

// whiteOut removes what earlier layers put at and below n. A whiteout may come
// after the entries of its own layer that it must leave alone.
func (t *Tree) whiteOut(n *node) error {
	if n == nil || n.layer != t.layer {
		return t.remove(n)
	}
	return t.whiteOutBelow(n)
}

func (t *Tree) whiteOutBelow(n *node) error {
	// One pass for each layer is enough: all that is below n afterwards is this layer's own.
	if n.cleared == t.layer {
		return nil
	}
	n.cleared = t.layer
	for _, child := range n.children {
		if err := t.whiteOut(child); err != nil {
			return err
		}
	}
	return nil
}

// finish sets the times of folders, which each later entry would have changed,
// and returns the size of the files.
func (t *Tree) finish(n *node) (bytes int64, err error) {
	for _, child := range n.children {
		below, err := t.finish(child)
		if err != nil {
			return 0, err
		}
		bytes += below
	}
	if !n.modified.IsZero() {
		err = t.root.Chtimes(n.path(), n.modified, n.modified)
	}
	return bytes + n.size, err
}
