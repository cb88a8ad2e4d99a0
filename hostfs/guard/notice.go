package guard

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"realm/hostfs/guard/internal/rule"
	"realm/spec"
)

// The kinds of notice.
const (
	KindCredential = "credential"
	KindProtected  = "protected"
	KindQuarantine = "quarantine"
)

// Event is a decision that someone should hear of.
type Event struct {
	spec.Notice
	// Call is the one whose process asked, or 0.
	Call uint64
	// Code is set if something was refused or taken away.
	Code spec.Code
}

const (
	// maxNotices is how many wait for a call's result.
	maxNotices = 20
	// maxReports is how many different events one call can put in the audit log.
	maxReports = 1000
)

const whyHint = "`realmctl why PATH` shows the policy line that would change this"

// calls knows the calls that are running, and what each is still to be told.
type calls struct {
	mu   sync.Mutex
	open map[uint64]*inbox
	// anyone holds the notices that concern no call in particular, and the next call to ask
	// gets them. nobody takes the refusals of processes whose call has ended: those reach
	// only the audit log.
	anyone, nobody inbox
	// indexLocks holds when a command last took each of git's locks.
	indexLocks map[string]time.Time
}

type inbox struct {
	notices []spec.Notice
	dropped int
	// seen keeps a loop from filling the audit log with one refusal.
	seen            map[string]bool
	blamed, usedGit bool
}

func (cs *calls) begin(call uint64, blamed bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.open == nil {
		cs.open = map[uint64]*inbox{}
	}
	cs.open[call], cs.nobody = &inbox{blamed: blamed}, inbox{}
}

func (cs *calls) end(call uint64) []spec.Notice {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	defer delete(cs.open, call)
	return cs.take(call)
}

// Notices returns what a running call has not been told yet.
func (g *Guard) Notices(call uint64) []spec.Notice {
	g.calls.mu.Lock()
	defer g.calls.mu.Unlock()
	return g.calls.take(call)
}

// Retell keeps notices for the next call. It is for a call whose result has no place for
// them.
func (g *Guard) Retell(notices []spec.Notice) {
	g.calls.mu.Lock()
	defer g.calls.mu.Unlock()
	g.calls.anyone.notices = append(notices, g.calls.anyone.notices...)
}

func (cs *calls) take(call uint64) (notices []spec.Notice) {
	for _, box := range []*inbox{cs.open[call], &cs.anyone} {
		if box == nil {
			continue
		}
		if notices = append(notices, box.notices...); box.dropped > 0 {
			notices = append(notices, spec.Notice{Kind: KindProtected, Message: fmt.Sprintf("and %d more notices about paths", box.dropped), Hint: "`realmctl audit` lists them"})
		}
		box.notices, box.dropped = nil, 0
	}
	cs.anyone.seen = nil
	return notices
}

func (cs *calls) running(call uint64) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.open[call] != nil
}

// blamed reports whether any running call began as blamed. See Guard.Begin.
func (cs *calls) blamed() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, box := range cs.open {
		if box.blamed {
			return true
		}
	}
	return false
}

func (cs *calls) noteIndexLock(call uint64, path string) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if box := cs.open[call]; box != nil {
		box.usedGit = true
	}
	if cs.indexLocks == nil {
		cs.indexLocks = map[string]time.Time{}
	}
	for other, at := range cs.indexLocks {
		if time.Since(at) > lockPatience {
			delete(cs.indexLocks, other)
		}
	}
	cs.indexLocks[path] = time.Now()
}

func (cs *calls) lockedIndex(path string, within time.Duration) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return time.Since(cs.indexLocks[path]) < within
}

func (cs *calls) usedIndex(call uint64) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.open[call] != nil && cs.open[call].usedGit
}

// file puts a notice in the inbox of whoever is to hear it. It reports whether the event
// should be audited too, which a repeat should not.
func (cs *calls) file(e Event, byCommand bool) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	box := cs.open[e.Call]
	if box == nil && byCommand {
		box = &cs.nobody
	} else if box == nil {
		box = &cs.anyone
	}
	if box.seen[e.Message] {
		return false
	}
	// A flood of other notices must not push out the news of a quarantine.
	if len(box.notices) < maxNotices || e.Kind == KindQuarantine && len(box.notices) < 2*maxNotices {
		box.notices = append(box.notices, e.Notice)
	} else {
		box.dropped++
	}
	if box.seen == nil {
		box.seen = map[string]bool{}
	}
	if len(box.seen) >= maxReports && e.Kind != KindQuarantine {
		return false
	}
	box.seen[e.Message] = true
	return true
}

func (g *Guard) notify(e Event, kind, hint, format string, args ...any) {
	e.Notice = spec.Notice{Kind: kind, Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "\ufffd"), Hint: strings.ToValidUTF8(hint, "\ufffd")}
	if g.calls.file(e, e.Code != "" && kind != KindQuarantine) && g.options.Report != nil {
		g.options.Report(e)
	}
}

// refuse tells the command that asked, and no other, which rule stood in its way.
func (g *Guard) refuse(call uint64, r *rule.Refusal, outcome string) {
	e, kind := Event{Call: call, Code: spec.ProtectedPathDenied}, KindProtected
	if r.Credential {
		e.Code, kind = spec.CredentialPathDenied, KindCredential
	}
	g.notify(e, kind, "have the user make this change, or "+g.lift(r), "%.1024q %s (rule: %s); %s", g.shown(r.Path), r.Reason, r.Rule, outcome)
}

// lift words the change to the policy that would allow what was refused.
func (g *Guard) lift(r *rule.Refusal) string {
	key := "protectAllow"
	if r.Credential {
		key = "credentialAllow"
	}
	return fmt.Sprintf("add %.1100s to the policy", g.line(key, r.Path))
}

// line returns a policy line whose pattern matches path alone.
func (g *Guard) line(key, path string) string {
	name := path[1:]
	if t := g.treeOf(path); t != nil {
		name = t.Name(path)
	}
	if name == "." {
		_, name = rule.Split(path)
	} else if !strings.Contains(name, "/") {
		name = "./" + name
	}
	name = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`).Replace(name)
	return fmt.Sprintf(`"%s": [%s]`, key, strconv.Quote(name))
}

// shown is how a path is named to the user.
func (g *Guard) shown(path string) string {
	if root := g.options.Root; rule.Within(path, root) {
		return rule.Relative(root, path)
	}
	return path
}
