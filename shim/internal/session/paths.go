package session

import (
	"context"
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"realm/hostfs"
	"realm/hostfs/guard"
	"realm/hostfs/quarantine"
	"realm/hostfs/watch"
	"realm/sandbox"
	"realm/shim/internal/gituser"
	"realm/spec"
	"realm/spec/change"
)

const (
	// ungatedFile is empty while there is a write gate.
	ungatedFile = spec.OwnDir + "/gitconfig.ungated"
	// gitDefaults let git pass over what it cannot read.
	gitDefaults = "[core]\n\texcludesFile = " + excludesFile + "\n[include]\n\tpath = " + ungatedFile + "\n"
	// gitUngated lets git check out a remote's branch and push without writing
	// the repository's config, which is then read-only.
	gitUngated = "[branch]\n\tautoSetupMerge = false\n[push]\n\tdefault = current\n"
	// gitKeepsReflogs lets git gc work in a linked worktree. To expire reflogs it
	// would lock the other worktrees' HEADs, which are read-only.
	gitKeepsReflogs = "[gc]\n\treflogExpire = never\n\treflogExpireUnreachable = never\n\tworktreePruneExpire = never\n"
	// gitTrustsOwners is for root's session, where a read-only mount of the checkout's top shows as nobody's.
	gitTrustsOwners = "[safe]\n\tdirectory = *\n"
)

// Paths is the guard that applies the path rules to commands.
type Paths struct {
	*guard.Guard
	Quarantine quarantine.Store

	session     *Session
	checkpoints *Checkpoints
	// policy and gated are what the last container was configured with.
	policy spec.Policy
	gated  bool
	// ignored is what its ignore file began with.
	ignored string
	follow  sync.Once
	// box is nil between containers.
	box atomic.Pointer[sandbox.Sandbox]
}

func (s *Session) quarantineOf(key string) quarantine.Store {
	return quarantine.Store(filepath.Join(string(s.Dir), "quarantine", key))
}

// memoryOf starts the names of what a guard keeps beside its quarantine.
func memoryOf(q quarantine.Store) string { return string(q) + "." }

func (s *Session) newPaths() (_ *Paths, err error) {
	p := &Paths{session: s, Quarantine: s.quarantineOf(s.Key)}
	options := guard.Options{
		Root: s.Root, Pin: s.workspace.Pin(), Binaries: s.request.Binaries(), MaxWatches: watch.FairShare(),
		Quarantine: p.Quarantine, Memory: memoryOf(p.Quarantine), Report: p.report,
	}
	if s.hosted != nil {
		options.Inside = s.hosted.Workspace()
	} else if s.Fork != "" {
		options.Inside, options.Fork = s.Origin, true
	}
	if p.Guard, err = guard.New(options); err != nil {
		return p, err
	}
	// The file tools need the rules even if no container is ever made.
	alone := *s.policy
	alone.Mounts = nil
	return p, p.Guard.Configure(&alone, true, false)
}

// CallID names a call in the audit log, among all of a workspace's sessions.
func (s *Session) CallID(number uint64) string {
	return s.ID[len(s.Key)+1:] + "-" + strconv.FormatUint(number, 10)
}

// writeGate describes the container's gate. The caller holds mu.
func (s *Session) writeGate() spec.WriteGateStatus {
	if s.box == nil {
		return spec.WriteGateStatus{Reason: "there is no container"}
	}
	return s.box.Gate()
}

// Alone runs do while no command changes a name in the workspace. It is valid within a Hold.
func (s *Session) Alone(do func() error) error {
	if box := GuardOf[*Paths](s).box.Load(); box != nil {
		return box.Alone(do)
	}
	return do()
}

// Rule tells the history of each change that the guard allows.
func (p *Paths) Rule(c *change.Change) change.Ruling {
	ruling := p.Guard.Rule(c)
	journal := p.checkpoints.journal()
	if journal == nil || ruling.Errno != 0 || ruling.Alone || ruling.First != nil || c.At.Path == "" {
		return ruling
	}
	first, recorded := journal.Before(c)
	switch noted := ruling.Done; {
	case first != nil:
		if noted != nil {
			noted(false)
		}
		return change.Ruling{First: first}
	case noted == nil:
		ruling.Done = recorded
	case recorded != nil:
		ruling.Done = func(made bool) { noted(made); recorded(made) }
	}
	return ruling
}

// Judge returns what applies the path rules to file tools. It is valid within a Hold.
func (s *Session) Judge() hostfs.Judge { return GuardOf[*Paths](s).Judge() }

func (p *Paths) report(e guard.Event) {
	var refusal error
	if e.Code != "" {
		denial := spec.Errorf(e.Code, "%s", e.Message).WithHint("%s", e.Hint)
		p.session.Deny(denial)
		refusal = denial
	}
	detail := map[string]any{"kind": e.Kind, "target": e.Message}
	if e.Call != 0 {
		detail["by"] = p.session.CallID(e.Call)
	}
	if err := p.session.Audit("guard", detail, refusal); err != nil {
		logrus.WithError(err).Warn("a decision about a path was not recorded")
	}
}

// Configure gives git its defaults, and starts the scan, which so runs while
// the container is made. It must come after any guard that adds mounts.
func (p *Paths) Configure(config *sandbox.Config) error {
	policy := config.Policy
	config.Arbiter, p.gated = p, sandbox.GateObstacle(config) == nil
	p.configureIgnores(config)
	if config.Files[ungatedFile] = ""; !p.gated {
		config.Files[ungatedFile] = gitUngated
	}
	if config.Hosted == nil {
		config.Files["/etc/gitconfig"] = gitDefaults + "[include]\n\tpath = " + gituser.ConfigFile + "\n"
		// A git from conda or Homebrew would look under its own prefix.
		config.Env["GIT_CONFIG_SYSTEM"] = "/etc/gitconfig"
		if policy.GitDir != "" {
			config.Files["/etc/gitconfig"] += gitKeepsReflogs
		}
		if slices.ContainsFunc(policy.Mounts, func(m spec.Mount) bool { return spec.Within(p.session.Origin, m.Inside()) }) {
			// In one package of a checkout, the workspace is a mount of its own.
			config.Env["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
			config.Files["/etc/gitconfig"] += gitTrustsOwners
		}
	} else {
		// An engine's container has the image's /etc, and none of the policy's mounts.
		policy.Mounts = nil
		config.Env["GIT_CONFIG_SYSTEM"] = spec.OwnDir + "/gitconfig"
		config.Files[spec.OwnDir+"/gitconfig"] = gitDefaults + "[include]\n\tpath = " + gituser.ConfigFile + "\n\tpath = /etc/gitconfig\n"
	}
	keep := reflect.DeepEqual(policy, p.policy)
	p.policy = policy
	if err := p.Guard.Configure(&policy, p.gated, keep); err != nil {
		return err
	}
	go p.Refresh() //nolint:errcheck // Install meets the same error.
	return nil
}

// Install applies the masks.
func (p *Paths) Install(_ context.Context, box *sandbox.Sandbox) error {
	if p.gated && !box.Gate().Active {
		// The guard was configured for a gate, but the kernel refused one when the supervisor
		// asked. Configure it again for a session without.
		p.gated = false
		policy := p.policy
		if err := errors.Join(p.Guard.Configure(&policy, false, true), box.Update(nil, map[string]string{ungatedFile: gitUngated})); err != nil {
			return err
		}
	}
	p.box.Store(box)
	if err := p.Attach(&masked{Sandbox: box, paths: p, files: map[string]string{excludesFile: p.ignored}}); err != nil {
		return err
	}
	// A probe takes the guard's lock, so it runs on a goroutine of its own and not on
	// Follow's.
	p.follow.Do(func() { go p.Follow(func(error) { go p.session.Probe(p.session.ctx) }) })
	return nil
}

// Check brings the masks up to date, and fails if the write gate has stopped.
func (p *Paths) Check(context.Context) error {
	if box := p.box.Load(); box != nil {
		if err := box.CheckGate(); err != nil {
			return err
		}
	}
	return p.Refresh()
}

// Uninstall cleans up after the last processes.
func (p *Paths) Uninstall() {
	p.box.Store(nil)
	p.Detach()
}
