package guard

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// memoryHeader starts Options.Memory. Paths follow, each ended by a NUL.
const memoryHeader = "realm moved credentials 1\x00"

// recall hides the credentials that an earlier session saw moved into a folder
// such as node_modules, and adds them to paths.
func (g *Guard) recall(paths map[string]bool) {
	text, _ := os.ReadFile(g.options.Memory)
	list, _ := strings.CutPrefix(string(text), memoryHeader)
	for path := range strings.SplitSeq(list, "\x00") {
		if g.exists(path) {
			g.moved[path], g.hidden[path], paths[path] = true, mark{rule: ruleMoved}, true
		}
	}
}

func (g *Guard) remember(path string) {
	if g.moved[path] || g.options.Memory == "" {
		return
	}
	g.moved[path] = true
	text := memoryHeader + strings.Join(slices.Sorted(maps.Keys(g.moved)), "\x00") + "\x00"
	err := os.MkdirAll(filepath.Dir(g.options.Memory), 0o700)
	if err == nil {
		err = os.WriteFile(g.options.Memory+".new", []byte(text), 0o600)
	}
	if err == nil {
		err = os.Rename(g.options.Memory+".new", g.options.Memory)
	}
	if err != nil {
		delete(g.moved, path)
		g.postponed[path], g.failure = true, fmt.Errorf("cannot record that a credential was moved: %w", err)
	}
}
