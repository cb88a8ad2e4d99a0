package checkpoint

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
)

// side is a file as git sees it. A mode of 0 means that there is none.
type side struct {
	mode uint32
	data []byte
}

func (h *History) side(e Entry) (s side, err error) {
	switch {
	case e.Kind == Symlink:
		s.mode = 0o120000
	case e.Kind != File:
		return s, nil
	case e.Mode&0o100 != 0:
		s.mode = 0o100755
	default:
		s.mode = 0o100644
	}
	s.data, err = h.store.Read(e.Hash)
	return s, err
}

// id is the blob's name, which git apply checks a binary patch against.
func (s side) id() []byte {
	if s.mode == 0 {
		return make([]byte, sha1.Size)
	}
	sum := sha1.New()
	fmt.Fprintf(sum, "blob %d\x00%s", len(s.data), s.data)
	return sum.Sum(nil)
}

// binary also takes in text of another encoding, so that every patch is UTF-8
// and passes through JSON unharmed.
func (s side) binary() bool { return bytes.IndexByte(s.data, 0) >= 0 || !utf8.Valid(s.data) }

func (h *History) writePatch(to io.Writer, c Change) (FileDiff, error) {
	file := FileDiff{Change: c}
	a, err := h.side(c.Old)
	if err != nil {
		return file, err
	}
	b, err := h.side(c.New)
	if err != nil {
		return file, err
	}
	pairs := [][2]side{{a, b}}
	// Git has a change of type as a deletion and a creation.
	if a.mode != 0 && b.mode != 0 && c.Old.Kind != c.New.Kind {
		pairs = [][2]side{{a, {}}, {{}, b}}
	}
	var text bytes.Buffer
	for _, pair := range pairs {
		if err := file.write(&text, pair[0], pair[1]); err != nil {
			return file, err
		}
	}
	_, err = to.Write(text.Bytes())
	return file, err
}

func (f *FileDiff) write(w *bytes.Buffer, a, b side) error {
	same := bytes.Equal(a.data, b.data)
	if same && a.mode == b.mode {
		return nil
	}
	from, to := quote("a/"+f.Path), quote("b/"+f.Path)
	fmt.Fprintf(w, "diff --git %s %s\n", from, to)
	// Without the tab, patch would end the name at its first space.
	if strings.Contains(f.Path, " ") {
		from, to = from+"\t", to+"\t"
	}
	mode := ""
	switch {
	case a.mode == 0:
		fmt.Fprintf(w, "new file mode %o\n", b.mode)
		from = "/dev/null"
	case b.mode == 0:
		fmt.Fprintf(w, "deleted file mode %o\n", a.mode)
		to = "/dev/null"
	case a.mode != b.mode:
		if fmt.Fprintf(w, "old mode %o\nnew mode %o\n", a.mode, b.mode); same {
			return nil
		}
	default:
		mode = fmt.Sprintf(" %o", a.mode)
	}
	if a.binary() || b.binary() {
		f.Binary = true
		fmt.Fprintf(w, "index %x..%x%s\nGIT binary patch\n", a.id(), b.id(), mode)
		// The second is for git apply --reverse.
		writeLiteral(w, b.data)
		writeLiteral(w, a.data)
		return nil
	}
	fmt.Fprintf(w, "index %.6x..%.6x%s\n", a.id(), b.id(), mode)
	old := string(a.data)
	unified, err := udiff.ToUnifiedDiff(from, to, old, udiff.Lines(old, string(b.data)), udiff.DefaultContextLines)
	for _, hunk := range unified.Hunks {
		for _, line := range hunk.Lines {
			switch line.Kind {
			case udiff.Insert:
				f.Insertions++
			case udiff.Delete:
				f.Deletions++
			}
		}
	}
	w.WriteString(unified.String())
	return err
}

// quote writes a name as git does, with octal for all but printable ASCII.
func quote(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			b.Write([]byte{'\\', c})
		case c < ' ' || c > '~':
			fmt.Fprintf(&b, `\%03o`, c)
		default:
			b.WriteByte(c)
		}
	}
	if b.Len() == len(name) {
		return name
	}
	return `"` + b.String() + `"`
}

// writeLiteral writes deflated data in git's base 85: each line is a letter
// for its number of bytes, then five digits for every four.
func writeLiteral(w *bytes.Buffer, data []byte) {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	var deflated bytes.Buffer
	// The level is valid, and writing to memory cannot fail.
	z, _ := zlib.NewWriterLevel(&deflated, zlib.BestSpeed)
	_, _ = z.Write(data)
	_ = z.Close()
	fmt.Fprintf(w, "literal %d\n", len(data))
	for line := range slices.Chunk(deflated.Bytes(), 52) {
		w.WriteByte(digits[9+len(line)])
		for group := range slices.Chunk(line, 4) {
			var padded [4]byte
			copy(padded[:], group)
			var five [5]byte
			for i, n := 4, binary.BigEndian.Uint32(padded[:]); i >= 0; i, n = i-1, n/85 {
				five[i] = digits[n%85]
			}
			w.Write(five[:])
		}
		w.WriteByte('\n')
	}
	w.WriteByte('\n')
}
