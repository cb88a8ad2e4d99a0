package spec

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// glob is one reading of a rule. Rules read as in .gitignore: one with no inner
// slash matches a name at any depth, a final slash asks for a folder, and a
// folder applies to all below it.
type glob struct {
	// text is the rule as it was written.
	text string
	// pattern is matched against a path from the top or, with anyDepth, against one name.
	pattern            string
	anyDepth, wantsDir bool
}

type globs []glob

// compile gives each rule its reading from the top, and those that it has as a path on the host.
func (at place) compile(texts []string) (all globs) {
	for _, text := range texts {
		whole, wantsDir := strings.CutSuffix(text, "/")
		anyDepth := !strings.Contains(whole, "/")
		if whole == "" {
			// A lone slash is the top, which matches every folder.
			whole = "*"
		}
		for _, pattern := range alternatives(whole) {
			all = append(all, glob{text, strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/"), anyDepth, wantsDir})
			for _, rest := range at.inward(pattern) {
				all = append(all, glob{text, rest, false, wantsDir})
			}
		}
	}
	return all
}

// match returns the first rule that applies to rel.
func (all globs) match(rel string, isDir bool) string {
	if rel == "." {
		return ""
	}
	for i := range all {
		g := &all[i]
		for path, dir := rel, isDir; path != ""; dir = true {
			cut, subject := strings.LastIndexByte(path, '/'), path
			if g.anyDepth {
				subject = path[cut+1:]
			}
			if (dir || !g.wantsDir) && doublestar.MatchUnvalidated(g.pattern, subject) {
				return g.text
			}
			path = path[:max(cut, 0)]
		}
	}
	return ""
}

// leadThrough reports whether a pattern starts with the folder rel, spelled out.
func (all globs) leadThrough(rel string) bool {
	for i := range all {
		if !all[i].anyDepth && isBelow(all[i].pattern, rel) {
			return true
		}
	}
	return false
}

// maxAlternatives bounds the spelling out of braces. A pattern with more still
// matches, only slower.
const maxAlternatives = 64

// alternatives spells out {a,b}, for which doublestar would build strings at every match.
func alternatives(pattern string) []string {
	// In these a brace may be an ordinary character.
	if strings.ContainsAny(pattern, `\[`) {
		return []string{pattern}
	}
	var done []string
	for todo := []string{pattern}; len(todo) > 0; todo = todo[1:] {
		inner, after, closed := strings.Cut(todo[0], "}")
		open := strings.LastIndexByte(inner, '{')
		if !closed || open < 0 {
			done = append(done, todo[0])
			continue
		}
		for choice := range strings.SplitSeq(inner[open+1:], ",") {
			todo = append(todo, inner[:open]+choice+after)
		}
		if len(done)+len(todo) > maxAlternatives {
			return []string{pattern}
		}
	}
	return done
}
