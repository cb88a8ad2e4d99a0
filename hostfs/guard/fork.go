package guard

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/gitdir"
	"realm/hostfs/guard/internal/rule"
	"realm/spec/change"
)

// This file answers what forks ask of their workspace's guard. Each path is
// relative to the workspace.

// ForkJudge is the file tools' judge, with the questions that only forks have.
type ForkJudge struct{ judge }

// ForkJudge is up to date as Judge is.
func (g *Guard) ForkJudge() ForkJudge { return ForkJudge{g.Judge().(judge)} }

// CatchUp brings the judge up to date again.
func (j ForkJudge) CatchUp() { j.g.Judge() }

// Withholds reports whether a file must stay out of a fork: any credential,
// except one that git would print there anyway.
func (j ForkJudge) Withholds(rel string, st *unix.Stat_t) bool {
	path := j.g.options.Root + "/" + rel
	if !j.g.Secret(path, st) {
		return false
	}
	f, err := j.g.stat(path)
	return err != nil || !j.g.isCommitted(path, f)
}

// StandIn returns what commands see of a file that is withheld, or nil.
func (j ForkJudge) StandIn(rel string) []byte {
	path := j.g.options.Root + "/" + rel
	if f, err := j.g.stat(path); err == nil {
		if file := j.g.standIn(path, f, j.g.secrecy(path, f)); file != nil {
			return []byte(file.Text)
		}
	}
	return nil
}

// MayMake judges a new link to target or, if that is empty, a new folder.
func (j ForkJudge) MayMake(rel, target string) error {
	c, st := rule.Change{Op: change.Symlink, Path: filepath.Join(j.g.options.Root, rel), Target: target, Tool: true}, unix.Stat_t{Mode: unix.S_IFLNK}
	if target == "" {
		c.Op, st.Mode = change.Mkdir, unix.S_IFDIR
	}
	if err := j.MayRead(hostfs.Object{Path: rel, Stat: &st, Head: func() []byte { return nil }}); err != nil {
		return err
	}
	return j.g.toolRefusal(rule.Decide(j.g.world, c).Refusal)
}

func (g *Guard) repositoryOf(top string) rule.Repository {
	_, r := rule.Checkout(g.world, filepath.Join(g.options.Root, top, ".git"))
	return r
}

// Bring must come before objects from a fork are stored in the repository of the
// checkout top. Its commits would otherwise pass for the user's own.
func (j ForkJudge) Bring(top string, ids []gitdir.ID) error {
	g, r := j.g, j.g.repositoryOf(top)
	return errors.Join(g.ownership.Bring(r.Common, folder{g, r.Own}, folder{g, r.Common}, ids), g.ownership.Rest())
}

// Bequeath tells the guard of a new fork, whose Options.Memory is given, which
// commits are the user's. copies has the fork's git folder for each checkout.
func (g *Guard) Bequeath(memory string, copies map[string]string) error {
	heir, err := gitdir.OpenOwnership(memory + commitsFile)
	if err != nil {
		return err
	}
	for top, gitDir := range copies {
		err = errors.Join(err, heir.Inherit(gitDir, g.ownership, g.repositoryOf(top).Common))
	}
	return errors.Join(err, heir.Rest())
}
