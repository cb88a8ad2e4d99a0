package session

import (
	"context"
	"path/filepath"
	"reflect"
	"sync"

	"github.com/sirupsen/logrus"

	"realm/hostfs"
	"realm/hostfs/guard"
	"realm/hostfs/quarantine"
	"realm/hostfs/watch"
	"realm/sandbox"
	"realm/spec"
)

const (
	excludesFile = spec.OwnDir + "/git-excludes"
	// gitDefaults let git check out a remote's branch and push without
	// writing the repository's config, and pass over what it cannot read.
	gitDefaults = "[core]\n\texcludesFile = " + excludesFile + "\n[branch]\n\tautoSetupMerge = false\n[push]\n\tdefault = current\n"
	// gitKeepsReflogs lets git gc work in a linked worktree. To expire reflogs it
	// would lock the other worktrees' HEADs, which are read-only.
	gitKeepsReflogs = "[gc]\n\treflogExpire = never\n\treflogExpireUnreachable = never\n\tworktreePruneExpire = never\n"
)

// Paths is the guard that applies the path rules to commands.
type Paths struct {
	*guard.Guard
	Quarantine quarantine.Store

	session *Session
	// policy is the one that the last container was configured with.
	policy spec.Policy
	follow sync.Once
}

func (s *Session) newPaths() (*Paths, error) {
	p := &Paths{session: s, Quarantine: quarantine.Store(filepath.Join(string(s.Dir), "quarantine", s.Key))}
	p.Guard = guard.New(guard.Options{
		Root: s.Root, Pin: s.workspace.Pin(), Binaries: s.request.Binaries(), MaxWatches: watch.FairShare(),
		Quarantine: p.Quarantine, Memory: string(p.Quarantine) + ".", Report: p.report,
	})
	// The file tools need the rules even if no container is ever made.
	alone := *s.policy
	alone.Mounts = nil
	return p, p.Guard.Configure(&alone, false)
}

// Judge returns what applies the path rules to file tools. It is valid within a Hold.
func (s *Session) Judge() hostfs.Judge { return GuardOf[*Paths](s).Judge() }

func (p *Paths) report(n spec.Notice) {
	var refusal error
	if n.Kind == guard.KindQuarantine {
		e := spec.Errorf(spec.ProtectedPathDenied, "%s", n.Message).WithHint("%s", n.Hint)
		p.session.Deny(e)
		refusal = e
	}
	if err := p.session.Audit("guard", map[string]any{"kind": n.Kind, "target": n.Message}, refusal); err != nil {
		logrus.WithError(err).Warn("a decision about a path was not recorded")
	}
}

// Configure gives git its defaults, and starts the scan, which so runs while
// the container is made. It must come after any guard that adds mounts.
func (p *Paths) Configure(config *sandbox.Config) error {
	policy := config.Policy
	config.Files[excludesFile] = ""
	if config.Hosted == nil {
		config.Files["/etc/gitconfig"] = gitDefaults + "[include]\n\tpath = " + gitUserFile + "\n"
		if policy.GitDir != "" {
			config.Files["/etc/gitconfig"] += gitKeepsReflogs
		}
	} else {
		// An engine's container has the image's /etc, and none of the policy's mounts.
		policy.Mounts = nil
		config.Env["GIT_CONFIG_SYSTEM"] = spec.OwnDir + "/gitconfig"
		config.Files[spec.OwnDir+"/gitconfig"] = gitDefaults + "[include]\n\tpath = " + gitUserFile + "\n\tpath = /etc/gitconfig\n"
	}
	keep := reflect.DeepEqual(policy, p.policy)
	p.policy = policy
	if err := p.Guard.Configure(&policy, keep); err != nil {
		return err
	}
	go p.Settle() //nolint:errcheck // Install meets the same error.
	return nil
}

// Install applies the masks.
func (p *Paths) Install(_ context.Context, box *sandbox.Sandbox) error {
	if err := p.Attach(masked{box}); err != nil {
		return err
	}
	// Not on the guard's own goroutine: a probe waits for the guard.
	p.follow.Do(func() { go p.Follow(func(error) { go p.session.Probe(p.session.ctx) }) })
	return nil
}

// Check brings the masks up to date.
func (p *Paths) Check(context.Context) error { return p.Settle() }

// Uninstall cleans up after the last processes.
func (p *Paths) Uninstall() { p.Detach() }

// masked is a container as the guard sees it.
type masked struct{ *sandbox.Sandbox }

func (m masked) Apply(masks []spec.Mask, excludes *string) error {
	if excludes == nil {
		return m.Mask(masks)
	}
	return m.Update(masks, map[string]string{excludesFile: *excludes})
}
