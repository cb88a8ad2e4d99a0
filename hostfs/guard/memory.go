package guard

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"realm/spec"
)

// The files that last between sessions. Each name carries its format's version.
const (
	// movedFile lists, each ended by a NUL, the credentials that were moved to
	// where no rule would hide them, such as into node_modules.
	movedFile = "moved-1"
	// noticesFile holds what happened after a session's last call.
	noticesFile = "notices-1.json"
)

func (g *Guard) load(name string) []byte {
	if g.options.Memory == "" {
		return nil
	}
	data, _ := os.ReadFile(g.options.Memory + name)
	return data
}

func (g *Guard) store(name string, data []byte) error {
	if g.options.Memory == "" {
		return nil
	}
	path := g.options.Memory + name
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// recall hides the moved credentials, and adds them to paths.
func (g *Guard) recall(paths map[string]bool) {
	for path := range strings.SplitSeq(string(g.load(movedFile)), "\x00") {
		if g.exists(path) {
			g.moved[path], g.hidden[path], paths[path] = true, mark{rule: ruleMoved}, true
		}
	}
}

func (g *Guard) remember(path string) {
	if g.moved[path] {
		return
	}
	g.moved[path] = true
	if err := g.store(movedFile, []byte(strings.Join(slices.Sorted(maps.Keys(g.moved)), "\x00")+"\x00")); err != nil {
		delete(g.moved, path)
		g.postponed[path], g.failure = true, fmt.Errorf("cannot record that a credential was moved: %w", err)
	}
}

func (g *Guard) recallNotices() {
	if data := g.load(noticesFile); data != nil {
		_ = json.Unmarshal(data, &g.notices)
		_ = os.Remove(g.options.Memory + noticesFile)
	}
}

func (g *Guard) keepNotices() error {
	// What was said of a readable credential ends with the session.
	untold := slices.DeleteFunc(g.notices, func(n spec.Notice) bool { return n.Kind == KindCredential })
	if len(untold) == 0 {
		return nil
	}
	data, err := json.Marshal(untold)
	if err != nil {
		return err
	}
	return g.store(noticesFile, data)
}
