package guard

import (
	"path/filepath"

	"realm/hostfs"
)

// Judge returns the rules for the file tools, with what the guard has learnt
// of the workspace up to now: hard links, link targets and git's settings.
func (g *Guard) Judge() hostfs.Judge {
	g.mu.Lock()
	defer g.mu.Unlock()
	// Masks that cannot be applied are no concern of a file tool's.
	_ = g.settle(patiently)
	return judge{g, hostfs.RuleJudge{Rules: g.rules}}
}

type judge struct {
	g      *Guard
	static hostfs.RuleJudge
}

func (j judge) MayRead(o hostfs.Object) error {
	if err := j.static.MayRead(o); err != nil {
		return err
	}
	return j.hidden(o)
}

func (j judge) hidden(o hostfs.Object) error {
	g, path := j.g, filepath.Join(j.g.options.Root, o.Path)
	g.mu.Lock()
	defer g.mu.Unlock()
	rule := g.markOf(g.hidden, path)
	if rule == "" && o.Stat != nil && (*g.wanted.Load())[o.Stat.Ino] {
		// If the name has been swapped since it was resolved, assume the worst.
		if f, err := g.stat(path); err != nil || f.id.ino != o.Stat.Ino {
			rule = ruleMoved
		} else if secret, ok := g.secret(f); ok && secret != ruleSocket {
			rule = secret
		}
	}
	if rule != "" {
		return hostfs.CredentialDenied(o.Path, rule)
	}
	return nil
}

func (j judge) MayWrite(o hostfs.Object) error {
	if err := j.hidden(o); err != nil {
		return err
	}
	if err := j.static.MayWrite(o); err != nil {
		return err
	}
	j.g.mu.Lock()
	defer j.g.mu.Unlock()
	if rule := j.g.demandOn(filepath.Join(j.g.options.Root, o.Path), o.IsDir()); rule != "" {
		return hostfs.ProtectionDenied(o.Path, rule)
	}
	return nil
}

// demandOn returns the rule that protects path, whether or not it exists.
func (g *Guard) demandOn(path string, isDir bool) string {
	if g.rules.Unprotected(g.ruleName(path), isDir) != "" {
		return ""
	}
	for p := range g.ancestors(path) {
		if rule := g.demanded[p]; rule != "" {
			return rule
		}
	}
	return ""
}
