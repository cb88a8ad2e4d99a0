package fork

import (
	"path/filepath"
	"slices"
	"sync"

	"github.com/git-pkgs/gitignore"

	"realm/hostfs/gitdir"
	"realm/spec"
)

const (
	maxIgnoreBytes = 8 << 20
	maxIndexBytes  = 512 << 20
)

// scope is the ignore rules of one folder, which come before those of outer.
type scope struct {
	outer   *scope
	matcher *gitignore.Matcher
	// everything is set in a folder that a rule matches.
	everything bool
	// tracked has the checkout's files with their blobs, and their folders with none.
	tracked func() map[string]gitdir.ID
}

// matches counts installed dependencies, which the user's global rules may be what ignores.
func (s *scope) matches(path string, isDir bool) bool {
	return s.everything || spec.Dependency(path) != "" || s.byRule(path, isDir)
}

func (s *scope) byRule(path string, isDir bool) bool {
	if s.everything {
		return true
	}
	for path = key(path, isDir); s != nil; s = s.outer {
		if s.matcher != nil {
			if m := s.matcher.MatchDetail(path); m.Matched {
				return m.Ignored
			}
		}
	}
	return false
}

func (s *scope) ignores(path string, isDir bool) bool {
	if !s.matches(path, isDir) {
		return false
	}
	_, tracked := s.tracked()[path]
	return !tracked
}

// enter returns the scope of the names in dir, whose descriptor is fd.
func (c *checkouts) enter(fd int, dir *entry, names []string) *scope {
	s := dir.scope
	if s == nil {
		s = &scope{tracked: func() map[string]gitdir.ID { return nil }}
	} else if !s.everything && s.byRule(dir.path, true) {
		s = &scope{everything: true, tracked: s.tracked}
	}
	var texts [][]byte
	if slices.Contains(names, ".git") && !dir.ignored {
		if at, ok := c.find(dir.path); ok {
			exclude, _ := gitdir.Read(c.folder(at.Common), "info/exclude", maxIgnoreBytes)
			s, texts = &scope{tracked: sync.OnceValue(func() map[string]gitdir.ID { return tracked(dir.path, c.folder(at.Own)) })}, append(texts, exclude)
		}
	}
	if !s.everything && slices.Contains(names, ".gitignore") {
		text, _ := gitdir.Read(gitFolder{fd, "."}, ".gitignore", maxIgnoreBytes)
		texts = append(texts, text)
	}
	if texts != nil {
		s = &scope{outer: s, matcher: gitignore.New(""), tracked: s.tracked}
		for _, text := range texts {
			if dir.path == "." {
				s.matcher.AddPatterns(text, "")
			} else {
				s.matcher.AddPatterns(text, dir.path)
			}
		}
	}
	return s
}

// tracked is empty for an index that cannot be read.
func tracked(top string, own gitdir.Folder) map[string]gitdir.ID {
	paths := map[string]gitdir.ID{}
	index, _ := gitdir.Read(own, "index", maxIndexBytes)
	_ = gitdir.Entries(index, own, func(e gitdir.Entry) {
		if !filepath.IsLocal(string(e.Name)) {
			return
		}
		path := filepath.Join(top, string(e.Name))
		for dir := range upwards(path) {
			if _, seen := paths[dir]; seen {
				break
			}
			paths[dir] = ""
		}
		if e.Stage == 0 && !e.IntentToAdd {
			paths[path] = e.ID
		}
	})
	return paths
}
