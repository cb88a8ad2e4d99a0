package guard

import (
	"path/filepath"

	"realm/hostfs"
	"realm/hostfs/guard/internal/rule"
	"realm/spec"
	"realm/spec/change"
)

// Judge returns the rules for the file tools, with what the guard has learnt
// of the workspace up to now: hard links, link targets and git's settings.
func (g *Guard) Judge() hostfs.Judge {
	// Masks that cannot be applied are no concern of a file tool's.
	_ = g.Refresh()
	return judge{g}
}

type judge struct{ g *Guard }

// MayRead refuses every credential, even one that commands may read: what a
// tool returns goes straight to a model.
func (j judge) MayRead(o hostfs.Object) error {
	g, path := j.g, filepath.Join(j.g.options.Root, o.Path)
	workspace := g.treeOf(path)
	if workspace == nil {
		return spec.Errorf(spec.RealmStopping, "the session is ending")
	}
	if err := (hostfs.RuleJudge{Rules: workspace.Rules}).MayRead(o); err != nil {
		return err
	}
	found := g.maskOver(path)
	if found == "" && o.Stat != nil && g.credentials.mayBeSecret(o.Stat.Ino) {
		// If the name has been swapped since it was resolved, assume the worst.
		if f, err := g.stat(path); err != nil || f.id.ino != o.Stat.Ino {
			found = ruleMoved
		} else if known := g.credentials.known(path, f); known != ruleSocket {
			found = known
		}
	}
	if found != "" {
		return hostfs.CredentialDenied(o.Path, found)
	}
	return nil
}

// MayWrite asks what the gate would, for both removing and replacing the object.
func (j judge) MayWrite(o hostfs.Object) error {
	if err := j.MayRead(o); err != nil {
		return err
	}
	g := j.g
	write := rule.Change{Op: change.Create, Path: filepath.Join(g.options.Root, o.Path), Tool: true}
	asked := []rule.Change{write}
	if o.Stat != nil {
		write.Op, write.Kind = change.Remove, kindOf(o.Stat.Mode)
		if asked[0] = write; write.Kind == rule.Regular {
			write.Op = change.Write
			asked = append(asked, write)
		}
	} else if asked[0].Content = o.Head(); asked[0].Content != nil {
		asked[0].Known = true
	}
	for _, c := range asked {
		v := rule.Decide(g.world, c)
		if c.Known && len(c.Content) >= spec.HeadBytes && len(v.Sources) > 0 {
			return spec.Errorf(spec.LimitExceeded, "%q is read by agents on the host, and the file tools check only 1 MiB of such a file", o.Path).WithHint("write it with a command")
		}
		if v.Refusal != nil {
			return g.toolRefusal(v.Refusal)
		}
	}
	return nil
}

func (g *Guard) toolRefusal(r *rule.Refusal) error {
	if r == nil {
		return nil
	} else if r.Credential {
		return hostfs.CredentialDenied(g.shown(r.Path), r.Rule)
	}
	return spec.Errorf(spec.ProtectedPathDenied, "%q %s (rule: %s)", g.shown(r.Path), r.Reason, r.Rule)
}
