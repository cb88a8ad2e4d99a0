package spec

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// place is where a tree lies on the host, for rules that are written as paths
// there. In the zero place no rule is.
type place struct{ root, home string }

func newPlace(root, home string) place {
	if !filepath.IsAbs(root) {
		return place{}
	}
	if !filepath.IsAbs(home) {
		home = ""
	}
	return place{Resolve(root), home}
}

// segment is one name of a path, or a pattern for one.
type segment struct {
	text    string
	literal bool
}

const globSyntax = `*?[]{}\`

func segments(path string, literal bool) (all []segment) {
	for text := range strings.SplitSeq(path, "/") {
		if text != "" && text != "." {
			all = append(all, segment{text, literal || !strings.ContainsAny(text, globSyntax)})
		}
	}
	return all
}

// inward reads pattern as a path on the host, and returns the patterns from the
// top that it comes to. One that names the root or a folder above it gives
// none: in a workspace at /app, "/app/" means the folder app at the top.
func (at place) inward(pattern string) []string {
	var path []segment
	switch {
	case at.root == "":
	case strings.HasPrefix(pattern, "~/") && at.home != "":
		path = append(segments(at.home, true), segments(pattern[1:], false)...)
	case strings.HasPrefix(pattern, "/"):
		path = segments(pattern, false)
	}
	dir, path := at.follow(path)
	if dir == "/" || !Within(at.root, dir) {
		return nil
	}
	// "/src/**/x" is a common rule from the top, and must not also mean "**/x"
	// only because the workspace lies below /src.
	deep := pattern[0] == '~' || strings.Count(dir, "/") > 1
	return consume(path, segments(at.root[len(dir):], true), deep)
}

// follow walks path as far as it is literal. It follows links, but stops at the
// root: below it a command could redirect a rule.
func (at place) follow(path []segment) (dir string, rest []segment) {
	const maxHops = 40
	dir = "/"
	for hops := 0; len(path) > 0 && dir != at.root; {
		next := filepath.Join(dir, path[0].text)
		if !path[0].literal && !Within(at.root, next) {
			break
		}
		path = path[1:]
		target, err := os.Readlink(next)
		if err != nil {
			dir = next
			continue
		}
		if hops++; hops > maxHops {
			return "/", nil
		}
		if path = append(segments(target, true), path...); filepath.IsAbs(target) {
			dir = "/"
		}
	}
	return dir, path
}

// consume matches the start of path against the names that lead on to the root,
// and returns what can be left of it. With deep, ** may stand for such names.
func consume(path, names []segment, deep bool) []string {
	switch {
	case len(path) == 0:
		return nil
	case len(names) == 0:
		return spell(path)
	case path[0] == segment{text: "**"}:
		if !deep {
			return nil
		}
		// It swallows all the names, or stops before one.
		found := spell(path)
		for i := range names {
			found = append(found, consume(path[1:], names[i:], deep)...)
		}
		slices.Sort(found)
		return slices.Compact(found)
	case path[0].text == names[0].text, !path[0].literal && doublestar.MatchUnvalidated(path[0].text, names[0].text):
		return consume(path[1:], names[1:], deep)
	}
	return nil
}

// spell joins path into one pattern, or none if it climbs.
func spell(path []segment) []string {
	var pattern []byte
	for _, s := range path {
		if s.text == ".." {
			return nil
		}
		pattern = append(pattern, '/')
		for _, c := range []byte(s.text) {
			if s.literal && strings.IndexByte(globSyntax, c) >= 0 {
				pattern = append(pattern, '\\')
			}
			pattern = append(pattern, c)
		}
	}
	return []string{string(pattern[1:])}
}

// StrayRules warns of each path rule that looks like a path on the host, but
// does not lead into the workspace at root and so matches nothing of what it seems to.
func (p *Policy) StrayRules(root, home string) (warnings []Notice) {
	at := newPlace(root, home)
	lists := [][]string{p.CredentialDeny, p.CredentialAllow, p.Protect, p.ProtectAllow}
	for i, key := range []string{"credentialDeny", "credentialAllow", "protect", "protectAllow"} {
		for n, text := range lists[i] {
			if slices.ContainsFunc(alternatives(text), at.stray) {
				warnings = append(warnings, Notice{
					Kind:    "policy",
					Message: fmt.Sprintf("%s[%d], %q, looks like a path, but not like one in %s", key, n, text, root),
					Hint:    "write it from the workspace's top, as in /config/prod.json, or as an absolute or ~/ path below the workspace; variables are not expanded",
				})
			}
		}
	}
	return warnings
}

func (at place) stray(pattern string) bool {
	path := segments(pattern, false)
	switch {
	case len(path) == 0 || len(at.inward(pattern)) > 0:
		return false
	case slices.Contains(path, segment{"..", true}):
		return true
	case exists(filepath.Join(at.root, path[0].text)) || !strings.Contains(pattern, "/"):
		return false
	case pattern[0] != '/':
		return pattern[0] == '~' || pattern[0] == '$'
	}
	// "/bin/" and "/lib/*.so" are likelier the project's than the host's.
	return len(path) > 1 && (path[0].text == "home" || path[0].text == "Users" || exists("/"+path[0].text+"/"+path[1].text))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
