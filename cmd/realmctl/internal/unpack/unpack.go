// Package unpack writes an image's layers, or the files of packages, to a folder.
// It trusts nothing in them. Whatever an archive says, the folder gets only
// folders, links and regular files, all the user's own and readable by anyone,
// with no setuid bit and no extended attribute, and nothing outside it is read
// or written.
package unpack

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"realm/cmd/realmctl/internal/text"
)

const (
	// maxPathBytes leaves room, within the kernel's 4096, for the folder above.
	maxPathBytes   = 3072
	maxDepth       = 128
	maxTargetBytes = 64 << 20

	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
)

// Limits bound all that is written to a folder, including what a later layer removes.
type Limits struct {
	Bytes   int64
	Entries int
}

// Tree is a folder that is being filled.
type Tree struct {
	root   *os.Root
	top    *node
	limits Limits
	used   Limits
	// layer counts from 1.
	layer int
	// entered is the folder that enter last opened, and dir is its handle.
	entered *node
	dir     *os.Root

	// targetBytes sums the lengths of the targets of links that were made, and followed those of
	// links that were followed.
	targetBytes int
	followed    int64
	buffer      [128 << 10]byte
}

// New makes the folder, or takes one that is empty.
func New(dir string, limits Limits) (*Tree, error) {
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &Tree{root: root, top: &node{children: map[string]*node{}}, limits: limits}, err
}

// Close leaves the folder as it is.
func (t *Tree) Close() {
	t.leave()
	t.root.Close()
}

// Skip counts an entry that is left out, since reading past it takes time too.
func (t *Tree) Skip(h *tar.Header) error {
	return errors.Join(t.count(), t.countBytes(h.Size))
}

// Finish sets the folders' times, and returns the size of the files. Call it after the last layer.
func (t *Tree) Finish() (bytes int64, err error) { return t.finish(t.top) }

// Apply reads an uncompressed layer to its end. After an error the folder is of no use.
func (t *Tree) Apply(layer io.Reader) error {
	t.layer++
	// Headers and padding count too: they can be compressed as well as any file.
	stream := &io.LimitedReader{R: layer, N: t.limits.Bytes - t.used.Bytes + 1}
	allowed, before := stream.N, t.used.Bytes
	err := Each(stream, t.apply)
	if err == nil {
		_, err = io.Copy(io.Discard, stream)
	}
	if t.used.Bytes = max(t.used.Bytes, before+allowed-stream.N); stream.N == 0 {
		return t.tooLarge()
	}
	return err
}

// Each calls do for each entry of a tar file, and names the entry in an error.
func Each(file io.Reader, do func(h *tar.Header, content io.Reader) error) error {
	for archive := tar.NewReader(file); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := do(h, archive); err != nil {
			return fmt.Errorf("%.200q: %w", h.Name, err)
		}
	}
}

func (t *Tree) tooLarge() error {
	return overLimit("it unpacks to more than the limit of %s", text.Bytes(t.limits.Bytes))
}

func (t *Tree) countBytes(size int64) error {
	if size > t.limits.Bytes-t.used.Bytes {
		return t.tooLarge()
	}
	// The header of an entry that has no content may give any size.
	t.used.Bytes += max(size, 0)
	return nil
}

func (t *Tree) count() error {
	if t.used.Entries++; t.used.Entries > t.limits.Entries {
		return overLimit("it has more than the limit of %d entries", t.limits.Entries)
	}
	return nil
}

var (
	// ErrLimit is wrapped by each error for something that is too large.
	ErrLimit = errors.New("too large")
	// ErrEscape is wrapped by each error for a name or a hard link that may lead outside the folder.
	ErrEscape = errors.New("refused")
)

func overLimit(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrLimit, fmt.Sprintf(format, args...))
}

// Split cleans an entry's name, and takes a leading / to mean the folder's root.
// No builder writes a .., so a name that has one is refused, not mended.
func Split(unsafeName string) (dir, name string, err error) {
	if len(unsafeName) > maxPathBytes {
		return "", "", tooDeep()
	}
	if slices.Contains(strings.Split(unsafeName, "/"), "..") {
		return "", "", fmt.Errorf("%w: its path has .. in it", ErrEscape)
	}
	dir, name = path.Split(path.Clean("/" + unsafeName))
	return dir, name, nil
}

func tooDeep() error {
	return overLimit("a path is over the limit of %d bytes or %d folders", maxPathBytes, maxDepth)
}

// apply is Put for a layer, in which some names stand for a removal.
func (t *Tree) apply(h *tar.Header, content io.Reader) error {
	dir, name, err := Split(h.Name)
	hidden, hides := strings.CutPrefix(name, whiteout)
	if err != nil || !hides || h.Typeflag == tar.TypeXGlobalHeader {
		return t.Put(h, content)
	}
	switch parent, err := t.folder(dir, name == opaque); {
	case err != nil:
		return err
	case parent == nil:
		return t.count()
	case name == opaque:
		return errors.Join(t.count(), t.whiteOutBelow(parent))
	default:
		return errors.Join(t.count(), t.whiteOut(parent.children[hidden]))
	}
}

// Put writes one entry in place of whatever has its name, and makes the folders above it.
func (t *Tree) Put(h *tar.Header, content io.Reader) error {
	dir, name, err := Split(h.Name)
	switch {
	case err != nil:
		return err
	case name == "" && h.Typeflag != tar.TypeDir && h.Typeflag != tar.TypeXGlobalHeader:
		return errors.New("it would replace the root")
	case name == "" || h.Typeflag == tar.TypeXGlobalHeader:
		return t.count()
	}
	parent, err := t.folder(dir, true)
	if err != nil {
		return err
	}
	n := &node{parent: parent, name: name}
	switch h.Typeflag {
	case tar.TypeDir:
		return t.addFolder(parent, name, h)
	case tar.TypeReg, tar.TypeGNUSparse:
		return t.addFile(n, h, content)
	case tar.TypeSymlink:
		return t.addSymlink(n, h.Linkname)
	case tar.TypeLink:
		return t.addHardLink(n, h.Linkname)
	}
	// A device, a FIFO or an unknown kind is left out, but still replaces what was there.
	return errors.Join(t.count(), t.remove(parent.children[name]))
}

func (t *Tree) addFolder(parent *node, name string, h *tar.Header) (err error) {
	n := parent.children[name]
	if n == nil || n.children == nil {
		n, err = t.mkdir(parent, name)
	} else {
		err = t.count()
	}
	n.modified = h.ModTime
	t.touch(n)
	return err
}

func (t *Tree) addFile(n *node, h *tar.Header, content io.Reader) error {
	// A sparse file's holes are not in the stream, and are written out.
	if err := t.countBytes(h.Size); err != nil {
		return err
	}
	n.size = h.Size
	// Make every file readable by anyone: in a session that root starts, commands run as a user
	// who does not own the image's files.
	mode := os.FileMode(0o644)
	if h.Mode&0o111 != 0 {
		mode = 0o755
	}
	return t.add(n, func(dir *os.Root) error {
		f, err := dir.OpenFile(n.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		// Hiding the file's ReadFrom keeps it from allocating a buffer for each entry.
		_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, t.buffer[:])
		// Keep the archive's time: Python and fontconfig take their caches to be stale if a
		// source's time has changed.
		return errors.Join(err, f.Chmod(mode), f.Close(), dir.Chtimes(n.name, h.ModTime, h.ModTime))
	})
}

func (t *Tree) addSymlink(n *node, unsafeTarget string) error {
	if unsafeTarget == "" {
		return errors.New("it is a link to nothing")
	}
	// Targets are kept in memory.
	if t.targetBytes += len(unsafeTarget); t.targetBytes > maxTargetBytes {
		return overLimit("the targets of its links come to more than the limit of %s", text.Bytes(maxTargetBytes))
	}
	n.target = strings.Clone(unsafeTarget)
	return t.add(n, func(dir *os.Root) error { return dir.Symlink(unsafeTarget, n.name) })
}

func (t *Tree) addHardLink(n *node, unsafeTarget string) error {
	dir, name, err := Split(unsafeTarget)
	if err != nil {
		return err
	}
	parent, err := t.folder(dir, false)
	if err != nil {
		return err
	}
	if parent == nil || parent.children[name] == nil || parent.children[name].children != nil {
		return fmt.Errorf("%w: it is a hard link to %.200q, which is no file that was unpacked", ErrEscape, unsafeTarget)
	}
	switch source := parent.children[name]; {
	case source == n.parent.children[n.name]:
		t.touch(source)
		return t.count()
	case source.target != "":
		return t.addSymlink(n, source.target)
	default:
		return t.add(n, func(*os.Root) error { return t.root.Link(source.path(), n.path()) })
	}
}
