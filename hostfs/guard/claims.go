package guard

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"realm/hostfs/guard/internal/rule"
	"realm/hostfs/watch"
)

// claims holds the rules that come from files: what git's config names, where
// links lead, and what instruction files import.
type claims struct {
	// deriving is held while a source is read, so that an older reading never
	// replaces a newer. It is taken before mu.
	deriving sync.Mutex
	// configs stamps the user's own git configs, which lie where nothing watches.
	configs []stamp

	// mu guards the maps. Their slices are never changed in place.
	mu               sync.RWMutex
	bySource, byPath map[string][]rule.Claim
	// above counts the claims below each folder.
	above map[string]int
}

func (cs *claims) reset() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.bySource, cs.byPath, cs.above = map[string][]rule.Claim{}, map[string][]rule.Claim{}, map[string]int{}
}

func (cs *claims) on(path string) []rule.Claim {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	return cs.byPath[path]
}

func (cs *claims) below(dir string) (found []rule.Claim) {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	if cs.above[dir] == 0 {
		return nil
	}
	for path, claims := range cs.byPath {
		if path != dir && rule.Within(path, dir) {
			found = append(found, claims...)
		}
	}
	return found
}

// concern reports whether a change to path may change a claim.
func (cs *claims) concern(path string) bool {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	return cs.above[path] > 0 || cs.byPath[path] != nil
}

func (cs *claims) sources() []string {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	return slices.Sorted(maps.Keys(cs.bySource))
}

func (cs *claims) of(source string) []rule.Claim {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	return cs.bySource[source]
}

// affected returns the sources whose claims a change to path may have changed.
func (cs *claims) affected(path string, isLink bool) (sources []string) {
	claims := slices.Concat(cs.on(path), cs.below(path))
	if dir, _ := rule.Split(path); isLink {
		claims = append(claims, cs.on(dir)...)
	}
	for _, c := range claims {
		sources = append(sources, c.Source)
	}
	return sources
}

func (cs *claims) set(source string, now []rule.Claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	count := func(c rule.Claim, n int) {
		for dir, _ := rule.Split(c.Path); dir != ""; dir, _ = rule.Split(dir) {
			if cs.above[dir] += n; cs.above[dir] == 0 {
				delete(cs.above, dir)
			}
		}
	}
	for _, c := range cs.bySource[source] {
		count(c, -1)
		cs.byPath[c.Path] = slices.DeleteFunc(slices.Clone(cs.byPath[c.Path]), func(other rule.Claim) bool { return other.Source == source })
		if len(cs.byPath[c.Path]) == 0 {
			delete(cs.byPath, c.Path)
		}
	}
	for _, c := range now {
		count(c, 1)
		cs.byPath[c.Path] = append(slices.Clip(cs.byPath[c.Path]), c)
	}
	if cs.bySource[source] = now; len(now) == 0 {
		delete(cs.bySource, source)
	}
}

// wary is a world that sets blind when a file is there but cannot be examined.
type wary struct {
	world
	blind *bool
}

func (w wary) Kind(path string) rule.Kind {
	kind := w.world.Kind(path)
	*w.blind = *w.blind || kind == rule.Unknown
	return kind
}

func (w wary) Read(path string, limit int64) ([]byte, error) {
	text, err := w.world.Read(path, limit)
	*w.blind = *w.blind || err != nil && !watch.Gone(err) && !errors.Is(err, fs.ErrInvalid)
	return text, err
}

// derive reads the sources again, and replaces their claims. A source that cannot be
// read keeps its old ones. Otherwise a command could make a config unreadable, write the
// hook that it names, and make it readable again.
func (g *Guard) derive(sources []string) {
	if len(sources) == 0 {
		return
	}
	g.claims.deriving.Lock()
	defer g.claims.deriving.Unlock()
	for _, source := range slices.Compact(slices.Sorted(slices.Values(sources))) {
		var now []rule.Claim
		w := wary{g.world, new(bool)}
		if slices.Contains(g.options.Binaries, source) {
			now = rule.Binary(w, source)
		} else if g.writable(source) {
			now = rule.Claims(w, source)
		}
		for _, old := range g.claims.of(source) {
			if *w.blind && !slices.Contains(now, old) {
				now = append(now, old)
			}
		}
		g.claims.set(source, now)
	}
}

// rereadGitConfigs catches up with the user's global git config. The caller holds mu.
func (g *Guard) rereadGitConfigs() {
	var stamps []stamp
	for _, path := range g.world.host.GitConfigs {
		var st unix.Stat_t
		_ = unix.Stat(path, &st)
		stamps = append(stamps, stamp{st.Ctim.Nano(), uint64(st.Size)})
	}
	if known := g.claims.configs; known != nil && !slices.Equal(known, stamps) {
		for _, source := range g.claims.sources() {
			g.postponed[source] = true
		}
	}
	g.claims.configs = stamps
}
