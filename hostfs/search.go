package hostfs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"realm/spec"
)

// Query is a search by name, by content or by both.
type Query struct {
	// Glob, if set, must be valid. It matches the path below the searched folder
	// or, if it has no slash, the name. One from RootGlob matches the whole path.
	Glob string
	// Pattern, if set, is matched against each line of each chosen file.
	Pattern *regexp.Regexp
	// Omit names folders that are not entered.
	Omit []string
	// The limits: matches, their paths and text together, one file, one line's text.
	MaxMatches, MaxBytes, MaxFileBytes, MaxLineBytes int
}

// Match is a name, or with a pattern one line of a file.
type Match struct {
	Path string
	Line int
	Text string
}

// Findings is the outcome of a search.
type Findings struct {
	Matches []Match
	// Skipped counts what was refused, unreadable, binary or too large.
	Skipped int
	// Truncated says that a limit, or the context's deadline, ended the search.
	Truncated bool
}

// RootGlob turns an absolute glob into one whose leading slash stands for the
// workspace. It leaves any other as it is.
func (w *Workspace) RootGlob(glob string) (string, error) {
	if !path.IsAbs(glob) {
		return glob, nil
	}
	segments, inside := w.segments(glob)
	rest := path.Clean("./" + strings.Join(segments, "/"))
	if !inside || !filepath.IsLocal(rest) {
		return "", spec.Errorf(spec.PathEscape, "the glob %.256q is outside the workspace", glob)
	}
	return "/" + rest, nil
}

var errEnough = errors.New("the search has reached a limit")

// Search looks through a folder or one file, in order of name, following no
// link. It opens only what judge lets it read, so it shows a credential's name,
// as a listing does, but tells nothing of its content.
func (p *Place) Search(ctx context.Context, judge Judge, q Query) (Findings, error) {
	s := &search{Query: q, ctx: ctx, judge: judge, sieve: newSieve(q.Pattern)}
	var err error
	switch {
	case p.Is(unix.S_IFDIR):
		err = s.folder(p, ".", 0)
	case !s.chooses(path.Dir(p.Path), p.name()):
	case q.Pattern == nil:
		err = s.add(Match{Path: p.Path})
	default:
		err = s.file(p)
	}
	if errors.Is(err, errEnough) || errors.Is(err, context.DeadlineExceeded) {
		s.Truncated, err = true, nil
	}
	return s.Findings, err
}

type search struct {
	Query
	Findings
	ctx   context.Context
	judge Judge
	sieve sieve
	// content serves one file after another.
	content bytes.Buffer
}

func (s *search) chooses(parent, below string) bool {
	if glob, rooted := strings.CutPrefix(s.Glob, "/"); rooted {
		return doublestar.MatchUnvalidated(glob, path.Join(parent, path.Base(below)))
	}
	if !strings.Contains(s.Glob, "/") {
		below = path.Base(below)
	}
	return s.Glob == "" || doublestar.MatchUnvalidated(strings.TrimPrefix(s.Glob, "./"), below)
}

func (s *search) add(m Match) error {
	if s.MaxBytes -= len(m.Path) + len(m.Text); s.MaxBytes < 0 || len(s.Matches) == s.MaxMatches {
		return errEnough
	}
	s.Matches = append(s.Matches, m)
	return nil
}

func (s *search) folder(p *Place, below string, depth int) error {
	entries, err := p.Entries()
	if err != nil || depth > maxDepth {
		s.Skipped++
		return nil
	}
	for _, e := range entries {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		if err := s.entry(p, e, path.Join(below, e.Name()), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) entry(folder *Place, e fs.DirEntry, below string, depth int) error {
	switch {
	case e.IsDir():
		if slices.Contains(s.Omit, e.Name()) {
			return nil
		}
	case !s.chooses(folder.Path, below):
		return nil
	case s.Pattern == nil:
		return s.add(Match{Path: path.Join(folder.Path, e.Name())})
	case !e.Type().IsRegular():
		return nil
	}
	p, err := folder.Child(e.Name())
	if err != nil {
		s.Skipped++
		return nil
	}
	defer p.Close()
	switch {
	case s.judge.MayRead(p.Object()) != nil:
		s.Skipped++
		return nil
	case e.IsDir():
		return s.folder(p, below, depth)
	}
	return s.file(p)
}

func (s *search) file(p *Place) error {
	if !s.load(p) {
		s.Skipped++
		return nil
	}
	content := s.content.Bytes()
	if !s.sieve.passes(content) {
		return nil
	}
	number := 0
	for line := range bytes.Lines(content) {
		number++
		if err := s.ctx.Err(); err != nil {
			return err
		}
		line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		if at := s.find(line); at != nil {
			if err := s.add(Match{Path: p.Path, Line: number, Text: excerpt(line, at[0], s.MaxLineBytes)}); err != nil {
				return err
			}
		}
	}
	return s.ctx.Err()
}

// find feeds a long line through a reader that ends with the context, since
// matching costs the line's length times the pattern's and cannot be stopped.
func (s *search) find(line []byte) []int {
	if len(line) < 16<<10 {
		return s.Pattern.FindIndex(line)
	}
	at := s.Pattern.FindReaderIndex(interruptibleRunes{s.ctx, bytes.NewReader(line)})
	if s.ctx.Err() != nil {
		return nil
	}
	return at
}

type interruptibleRunes struct {
	ctx context.Context
	src io.RuneReader
}

func (r interruptibleRunes) ReadRune() (rune, int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, 0, err
	}
	return r.src.ReadRune()
}

// load reads a file into s.content, and reports whether it is text within the limit.
func (s *search) load(p *Place) bool {
	f, err := p.Open()
	if err != nil {
		return false
	}
	defer f.Close()
	if p.Stat.Size > int64(s.MaxFileBytes) {
		return false
	}
	s.content.Reset()
	_, err = s.content.ReadFrom(io.LimitReader(f, p.Stat.Size))
	return err == nil && bytes.IndexByte(s.content.Bytes(), 0) < 0
}

// excerpt keeps up to size bytes of line, from shortly before the offset at.
func excerpt(line []byte, at, size int) string {
	if len(line) <= size {
		return strings.ToValidUTF8(string(line), "\uFFFD")
	}
	start := min(max(0, at-size/4), len(line)-size)
	text := strings.ToValidUTF8(string(line[start:start+size]), "")
	if start > 0 {
		text = "…" + text
	}
	if start+size < len(line) {
		text += "…"
	}
	return text
}
