package session

import (
	"context"
	"os"
	"path/filepath"

	"realm/hostfs"
	"realm/hostfs/fork"
	"realm/sandbox"
	"realm/shim/internal/statedir"
	"realm/spec"
)

// This file makes and opens the forks of the session's workspace. Each method is valid within a Hold.

func locate(f statedir.Fork) fork.Location {
	return fork.Location{Name: f.Name, Dir: f.Dir, Tree: f.Tree()}
}

func (s *Session) asOrigin() fork.Origin {
	return fork.Origin{Workspace: s.Workspace(), GitDir: s.Policy().GitDir, Rules: GuardOf[*Paths](s).ForkJudge()}
}

// OpenFork opens a fork for comparing it with the workspace.
func (s *Session) OpenFork(f statedir.Fork) (*fork.Fork, error) {
	if err := s.Workspace().Check(); err != nil {
		return nil, err
	}
	return fork.Open(locate(f), s.asOrigin())
}

// MakeFork copies the workspace, and with it the private home, which may hold
// the programs that the workspace's environments were made with.
func (s *Session) MakeFork(ctx context.Context, f statedir.Fork, progress func(string)) (created *fork.Created, err error) {
	if err := s.Workspace().Check(); err != nil {
		return nil, err
	}
	policy := s.Policy()
	inHome := hostfs.RuleJudge{Rules: spec.NewRulesAt(policy, spec.Home, os.Getenv("HOME"))}
	options := fork.Options{
		Share: sandbox.GateObstacle(&sandbox.Config{Workspace: s.Root, Policy: *policy, Hosted: s.hosted}) == nil, Progress: progress,
		Also: []fork.Also{{From: s.Dir.Home(s.Key), To: s.Dir.Home(f.Key()), Skip: func(o hostfs.Object) bool {
			return statedir.IsCache(o.Path) || inHome.MayRead(o) != nil
		}}},
	}
	err = s.Dir.MakeFork(f, func(draft statedir.Fork) (err error) {
		if created, err = fork.Create(ctx, locate(draft), s.asOrigin(), options); err != nil {
			return err
		}
		gitDirs := map[string]string{}
		for top, dir := range created.GitDirs {
			gitDirs[top] = filepath.Join(f.Tree(), dir)
		}
		if err := GuardOf[*Paths](s).Bequeath(memoryOf(s.quarantineOf(f.Key())), gitDirs); err != nil {
			return spec.Errorf(spec.StateUnusable, "%w", err)
		}
		return s.Dir.LabelHome(statedir.Subject(f.Workspace, f.Name))
	})
	return created, err
}
