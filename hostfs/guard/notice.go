package guard

import (
	"fmt"
	"strings"

	"realm/spec"
)

// The kinds of notice.
const (
	KindCredential = "credential"
	KindProtected  = "protected"
	KindQuarantine = "quarantine"
)

// maxNotices is how many wait for a call's result. All are reported.
const maxNotices = 20

const whyHint = "`realmctl why PATH` shows the policy line that would change this"

func (g *Guard) notify(kind, hint, format string, args ...any) {
	n := spec.Notice{Kind: kind, Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "\ufffd"), Hint: hint}
	if g.options.Report != nil {
		g.options.Report(n)
	}
	// A flood of other notices must not push out the news of a quarantine.
	if len(g.notices) < maxNotices || kind == KindQuarantine && len(g.notices) < 2*maxNotices {
		g.notices = append(g.notices, n)
	} else {
		g.dropped++
	}
}

// Notices returns what has not been told yet.
func (g *Guard) Notices() []spec.Notice {
	g.mu.Lock()
	defer g.mu.Unlock()
	notices := g.notices
	if g.dropped > 0 {
		notices = append(notices, spec.Notice{Kind: KindProtected, Message: fmt.Sprintf("and %d more notices about paths", g.dropped), Hint: "`realmctl audit` lists them"})
	}
	g.notices, g.dropped = nil, 0
	return notices
}

// shown is how a path is named to the user.
func (g *Guard) shown(path string) string {
	if root := g.options.Root; spec.Within(path, root) {
		return relative(root, path)
	}
	return path
}
