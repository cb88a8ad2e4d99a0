package spec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Endpoint returns where the host serves HTTPS.
func (g GitGrant) Endpoint() Endpoint { return Endpoint{foldHost(g.Host), cmp.Or(g.Port, 443)} }

// AllowsRef reports whether a whole ref, such as refs/heads/main, may be
// created or updated. As in a refspec, * also matches slashes.
func (g GitGrant) AllowsRef(unsafeRef string) bool {
	// No ref holds a space, so one can stand for the slash that a glob stops at.
	flatten := strings.NewReplacer("/", " ").Replace
	return len(g.Push) == 0 || isRefName(unsafeRef) && slices.ContainsFunc(g.Push, func(glob string) bool {
		if !strings.HasPrefix(glob, "refs/") {
			glob = "refs/heads/" + glob
		}
		return doublestar.MatchUnvalidated(flatten(glob), flatten(unsafeRef))
	})
}

// isRefName holds the rules of git-check-ref-format(1) that keep a name from
// standing for another.
func isRefName(ref string) bool {
	return !strings.ContainsFunc(ref, func(r rune) bool { return r <= ' ' || r == 0x7f }) &&
		!strings.ContainsAny(ref, `~^:?*[\`) && !strings.Contains(ref, "..") && !strings.Contains(ref, "@{") &&
		!slices.ContainsFunc(strings.Split(ref, "/"), func(part string) bool { return part == "" || part[0] == '.' })
}
