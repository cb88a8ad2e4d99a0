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
	// at has each one's place. A path's stand-in and its hiding share one, as the later undoes the earlier.
	at map[spec.Mask]int
}

func (b *batch) add(m spec.Mask) {
	key := spec.Mask{Path: m.Path, Kind: m.Kind}
	if m.Kind == spec.MaskStandIn {
		key.Kind = spec.MaskHide
	}
	if b.at == nil {
		b.at = map[spec.Mask]int{}
	}
	if i, has := b.at[key]; has {
		b.masks[i] = m
	} else {
		b.at[key], b.masks = len(b.masks), append(b.masks, m)
	}
}

// mask covers path wherever it shows inside. The caller holds mu.
func (g *Guard) mask(kind spec.MaskKind, path string) { g.queueMask(spec.Mask{Path: path, Kind: kind}) }

func (g *Guard) queueMask(m spec.Mask) {
	hides := m.Kind == spec.MaskHide || m.Kind == spec.MaskStandIn
	for _, t := range g.trees() {
		// A mount's own top cannot be renamed anyway.
		if rule.Within(m.Path, t.source) && (hides || t.Writable) && (m.Kind != spec.MaskPin || m.Path != t.source) {
			g.queue.add(spec.Mask{Path: t.target + m.Path[len(t.source):], Kind: m.Kind, Content: m.Content})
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
// or their stand-ins. Git has one such file for all checkouts.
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
