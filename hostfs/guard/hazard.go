package guard

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"realm/hostfs/gitdir"
	"realm/hostfs/watch"
)

// hazard is a path that could make the host run something.
type hazard struct {
	// reason completes a sentence whose subject is the path.
	path, reason string
	// cleaned, if not nil, is a harmless content to leave in its place.
	cleaned []byte
}

const (
	reasonCommonDir = "would have the host's git take its hooks and config from elsewhere"
	reasonPointer   = "leads to a git folder that Realm cannot check"
	reasonHook      = "is a hook that the host's git would run"
)

// hazards examines a git folder, or a pointer to one.
func (g *Guard) hazards(path string, f file) (found []hazard) {
	if !f.isDir() {
		hops := g.pointee(path)
		if len(hops) > maxHops || slices.ContainsFunc(hops, func(hop string) bool { return g.treeOf(hop) == nil }) || !g.isPointer(path, f) {
			return []hazard{{path: path, reason: reasonPointer}}
		}
		return nil
	}
	if g.exists(path + "/commondir") {
		text, err := g.read(path+"/commondir", 4096)
		main := filepath.Dir(filepath.Dir(path))
		if _, known := g.gitDirs[main]; err != nil || !known || !isLinked(path) || !slices.Equal(route(path, firstPath(text)), []string{main}) {
			found = append(found, hazard{path: path + "/commondir", reason: reasonCommonDir})
		}
	}
	return slices.Concat(found, g.hookHazards(path+"/hooks"), g.configHazards(path+"/config"), g.configHazards(path+"/config.worktree"))
}

// isPointer reports whether pointee could read all that git would. Git takes
// far longer files, and the owner of an unreadable one can open it later.
func (g *Guard) isPointer(path string, f file) bool {
	if f.isLink() {
		target, err := g.stat(destination(filepath.Dir(path), ".git"))
		return err == nil && target.isDir()
	}
	_, err := g.read(path, 4096)
	return err == nil
}

func (g *Guard) hookHazards(dir string) (found []hazard) {
	if !g.exists(dir) {
		return nil
	}
	entries, err := g.list(dir)
	if err != nil {
		return []hazard{{path: dir, reason: "is a link, or cannot be checked for hooks"}}
	}
	for _, e := range entries {
		if !strings.HasSuffix(e.Name(), ".sample") {
			found = append(found, hazard{path: dir + "/" + e.Name(), reason: reasonHook})
		}
	}
	return found
}

func (g *Guard) configHazards(path string) []hazard {
	// A folder such as .aws can be dressed up as a repository. No command wrote
	// its config, and none may hear what is in it.
	if g.markOf(g.hidden, path) != "" {
		return nil
	}
	text, err := g.read(path, gitdir.MaxConfigBytes)
	if watch.Gone(err) {
		return nil
	} else if err != nil {
		return []hazard{{path: path, reason: "is a link, or cannot be checked for settings that run programs"}}
	}
	config, err := gitdir.ParseConfig(text)
	var keys []string
	config = slices.DeleteFunc(config, func(s gitdir.Setting) bool {
		// A submodule's git folder names its checkout.
		if s.Harmless() || s.Key() == "core.worktree" && g.treeOf(destination(filepath.Dir(path), s.Value)) != nil {
			return false
		}
		keys = append(keys, fmt.Sprintf("%.64q", s.Key()))
		return true
	})
	h := hazard{path: path, reason: "is not valid git config", cleaned: append([]byte{}, config.Bytes()...)}
	if len(keys) > 0 {
		h.reason = "has settings that are not known to be harmless: " + strings.Join(keys[:min(len(keys), 5)], ", ")
	} else if err == nil {
		return nil
	}
	return []hazard{h}
}

func (g *Guard) describe(found []hazard) string {
	text := fmt.Sprintf("%q %s", g.shown(found[0].path), found[0].reason)
	if len(found) > 1 {
		text += fmt.Sprintf(" (and %d more)", len(found)-1)
	}
	return text
}
