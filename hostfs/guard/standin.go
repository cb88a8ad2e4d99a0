package guard

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"realm/hostfs/gitdir"
	"realm/hostfs/guard/internal/rule"
	"realm/internal/dotenv"
	"realm/spec"
	"realm/spec/change"
)

// This file decides which hidden files get a stand-in, and keeps those out of git.

// maxStandInBytes bounds all stand-ins together, in the pages that they take of the container's root.
const maxStandInBytes = 8 << 20

// standIn returns what commands see of a credential, or nil if they see nothing.
// Only a file that is hidden for being a .env, and for no other reason, has one.
func (g *Guard) standIn(path string, f file, found string) *dotenv.File {
	inForce := g.view.Load().policy
	isEnv := func(r string) bool { r = strings.TrimPrefix(r, aliasRule); return r == ".env" || r == ".env.*" }
	if inForce.EnvFiles != spec.EnvStandIn || !f.isRegular() || !isEnv(found) {
		return nil
	}
	if v := g.byRule(path, f); v.Key != "" || !isEnv(v.Rule) {
		return nil
	}
	// If git tracks the file, `git add` inside would stage the stand-in, and a checkout
	// would then overwrite the user's real file. The gate refuses that blob by its id.
	// Without the gate, or under a filter that changes the id, there is no stand-in.
	if g.staged(path) != "" && (!g.gated() || g.mayBeFiltered(path)) {
		return nil
	}
	text, err := g.world.Read(path, dotenv.MaxBytes)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil
	}
	policy := *inForce
	if secrets := g.secrets.Load(); secrets != nil {
		policy.Secrets = *secrets
	}
	return new(dotenv.StandIn(string(text), &policy))
}

// mayBeFiltered reports whether git might store a file other than as it is, as
// with git-crypt or LFS. It goes by each pattern's last part, and so errs towards yes.
func (g *Guard) mayBeFiltered(path string) bool {
	top, r := rule.Checkout(g.world, path)
	files := []string{r.Common + "/info/attributes"}
	for dir := filepath.Dir(path); rule.Within(dir, top) && dir != "/"; dir = filepath.Dir(dir) {
		files = append(files, dir+"/.gitattributes")
	}
	return slices.ContainsFunc(files, func(file string) bool {
		text, _ := g.world.Read(file, maxReadBytes)
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, "filter=") || strings.Contains(line, "working-tree-encoding=") {
				pattern := strings.Trim(strings.Fields(line)[0], `"`)
				if matches, _ := filepath.Match(filepath.Base(pattern), filepath.Base(path)); matches || strings.HasPrefix(pattern, "[attr]") {
					return true
				}
			}
		}
		return false
	})
}

// admitStandIn counts a stand-in against the bound, and reports whether it fits.
// The caller holds the lock.
func (cs *credentials) admitStandIn(path string, f *dotenv.File) bool {
	size := max(len(f.Text)+4096, cs.standInBytes[path])
	if total := cs.standInTotal + size - cs.standInBytes[path]; total <= maxStandInBytes {
		cs.standInBytes[path], cs.standInTotal = size, total
		for _, id := range gitdir.BlobIDs([]byte(f.Text)) {
			cs.standInBlobs[id] = path
		}
		return true
	}
	return false
}

// Lend takes the secrets that are now in force, whose stand-ins the files must hold.
func (g *Guard) Lend(secrets []spec.Secret) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.secrets.Store(&secrets)
	for path := range g.StandIns() {
		g.postponed[path] = true
	}
	return g.refresh(afterGit)
}

// StandIns returns the files that commands see stand-ins of.
func (g *Guard) StandIns() map[string]*dotenv.File {
	files := map[string]*dotenv.File{}
	for path, m := range g.credentials.masked() {
		if m.standIn != nil {
			files[path] = m.standIn
		}
	}
	return files
}

// storesStandIn refuses the last step of `git add` on a stand-in, which names an
// object after its content. A checkout of that would replace the user's file.
func (g *Guard) storesStandIn(c *change.Change) *rule.Refusal {
	dir, name := rule.Split(c.At.Path)
	if c.Op != change.Link && c.Op != change.Rename || len(name) != 38 && len(name) != 62 {
		return nil
	}
	g.credentials.mu.RLock()
	defer g.credentials.mu.RUnlock()
	if path := g.credentials.standInBlobs[filepath.Base(dir)+name]; path != "" {
		return &rule.Refusal{Path: path, Credential: true, Reason: "is a stand-in here, which git must not store", Rule: "envFiles"}
	}
	return nil
}
