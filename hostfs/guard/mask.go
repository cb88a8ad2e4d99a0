package guard

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"realm/hostfs/guard/internal/rule"
	"realm/spec"
)

// batch holds the masks not yet applied, in order and each once.
type batch struct {
	masks []spec.Mask
	has   map[spec.Mask]bool
}

// mask covers path wherever it shows inside. The caller holds mu.
func (g *Guard) mask(kind spec.MaskKind, path string) {
	if g.queue.has == nil {
		g.queue.has = map[spec.Mask]bool{}
	}
	for _, t := range g.trees() {
		// A mount's own top cannot be renamed anyway.
		if !rule.Within(path, t.source) || kind != spec.MaskHide && !t.Writable || kind == spec.MaskPin && path == t.source {
			continue
		}
		if m := (spec.Mask{Path: t.target + path[len(t.source):], Kind: kind}); !g.queue.has[m] {
			g.queue.has[m], g.queue.masks = true, append(g.queue.masks, m)
		}
	}
}

// pinParents keeps the folders that lead to path from being renamed, outermost
// first. The gate needs no pins, since it judges a folder by what it holds.
func (g *Guard) pinParents(path string) {
	if dir, _ := rule.Split(path); !g.gated() && g.treeOf(dir) != nil {
		g.pinParents(dir)
		g.mask(spec.MaskPin, dir)
	}
}

// excludes returns the patterns that keep git inside from adding hidden files,
// which it could not read. Git has one such file for all checkouts.
func (g *Guard) excludes() string {
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?").Replace
	patterns := map[string]bool{}
	for path, m := range g.credentials.masked() {
		top, _ := rule.Checkout(g.world, path)
		if top == "" && rule.Within(path, g.options.Root) {
			// One command may run both `git init` and `git add`, at the top or beside the file.
			if top = g.options.Root; !m.odd {
				patterns["/"+escape(filepath.Base(path))+"\n"] = true
			}
		}
		if top != "" {
			patterns["/"+escape(rule.Relative(top, path))+"\n"] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(patterns)), "")
}
