// Package patch writes the difference between two versions of a file in the
// form that git apply accepts.
package patch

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
	"golang.org/x/sys/unix"

	"realm/hostfs/lines"
)

// Side is a file as git sees it. A Mode of 0 means that there is none, and a
// link's Data is its target.
type Side struct {
	Mode uint32
	Data []byte
}

// Mode returns git's mode for a st_mode, or 0 for what git does not track.
func Mode(mode uint32) uint32 {
	switch kind := mode & unix.S_IFMT; {
	case kind == unix.S_IFLNK:
		return kind
	case kind != unix.S_IFREG:
		return 0
	case mode&0o100 != 0:
		return 0o100755
	}
	return 0o100644
}

// id is the blob's name, which git apply checks a binary patch against.
func (s Side) id() []byte {
	if s.Mode == 0 {
		return make([]byte, sha1.Size)
	}
	sum := sha1.New()
	fmt.Fprintf(sum, "blob %d\x00", len(s.Data))
	sum.Write(s.Data)
	return sum.Sum(nil)
}

// IsBinary also holds for text of another encoding, so that every patch is
// UTF-8 and passes through JSON unharmed.
func IsBinary(data []byte) bool { return bytes.IndexByte(data, 0) >= 0 || !utf8.Valid(data) }

// Stat is the size of a patch, in lines.
type Stat struct {
	Insertions, Deletions int
	Binary                bool
}

// Write passes the patch from a to b to one call of w.Write. With w nil it only counts.
func Write(w io.Writer, path string, a, b Side) (s Stat, err error) {
	pairs := [][2]Side{{a, b}}
	// Git has a change of type as a deletion and a creation.
	if a.Mode != 0 && b.Mode != 0 && (a.Mode^b.Mode)&unix.S_IFMT != 0 {
		pairs = [][2]Side{{a, {}}, {{}, b}}
	}
	var text bytes.Buffer
	for _, pair := range pairs {
		switch a, b := pair[0], pair[1]; {
		case w != nil:
			if err := s.write(&text, path, a, b); err != nil {
				return s, err
			}
		case bytes.Equal(a.Data, b.Data):
		case IsBinary(a.Data) || IsBinary(b.Data):
			s.Binary = true
		default:
			s.count(string(a.Data), string(b.Data))
		}
	}
	if w != nil {
		_, err = w.Write(text.Bytes())
	}
	return s, err
}

// count adds up the edits that it returns.
func (s *Stat) count(before, after string) []udiff.Edit {
	edits := lines.Diff(before, after)
	for _, e := range edits {
		s.Deletions, s.Insertions = s.Deletions+countLines(before[e.Start:e.End]), s.Insertions+countLines(e.New)
	}
	return edits
}

func countLines(text string) int {
	if text == "" {
		return 0
	}
	return 1 + strings.Count(text[:len(text)-1], "\n")
}

func (s *Stat) write(w *bytes.Buffer, path string, a, b Side) error {
	same := bytes.Equal(a.Data, b.Data)
	if same && a.Mode == b.Mode {
		return nil
	}
	from, to := quote("a/"+path), quote("b/"+path)
	fmt.Fprintf(w, "diff --git %s %s\n", from, to)
	// Without the tab, patch would end the name at its first space.
	if strings.Contains(path, " ") {
		from, to = from+"\t", to+"\t"
	}
	mode := ""
	switch {
	case a.Mode == 0:
		fmt.Fprintf(w, "new file mode %o\n", b.Mode)
		from = "/dev/null"
	case b.Mode == 0:
		fmt.Fprintf(w, "deleted file mode %o\n", a.Mode)
		to = "/dev/null"
	case a.Mode != b.Mode:
		if fmt.Fprintf(w, "old mode %o\nnew mode %o\n", a.Mode, b.Mode); same {
			return nil
		}
	default:
		mode = fmt.Sprintf(" %o", a.Mode)
	}
	if IsBinary(a.Data) || IsBinary(b.Data) {
		s.Binary = true
		fmt.Fprintf(w, "index %x..%x%s\nGIT binary patch\n", a.id(), b.id(), mode)
		// The second is for git apply --reverse.
		writeLiteral(w, b.Data)
		writeLiteral(w, a.Data)
		return nil
	}
	fmt.Fprintf(w, "index %.6x..%.6x%s\n", a.id(), b.id(), mode)
	old := string(a.Data)
	unified, err := udiff.ToUnifiedDiff(from, to, old, s.count(old, string(b.Data)), udiff.DefaultContextLines)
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
