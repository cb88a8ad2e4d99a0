package spec

import (
	"fmt"
	"os"
	"path/filepath"
)

// CommonGitDir returns the folder that holds the objects and refs of gitDir:
// the main checkout's for a linked worktree, and otherwise gitDir itself. It
// goes by the name, because whoever works in the main checkout can rewrite the
// commondir file.
func CommonGitDir(gitDir string) string {
	parent := filepath.Dir(gitDir)
	if _, err := os.Lstat(filepath.Join(gitDir, "commondir")); err == nil && filepath.Base(parent) == "worktrees" {
		return filepath.Dir(parent)
	}
	return gitDir
}

// CheckGitDir says why a clean path cannot be a policy's gitDir. It lies in
// another checkout, where a command could have put a link in its place.
func CheckGitDir(gitDir string) error {
	if Resolve(gitDir) != gitDir {
		return fmt.Errorf("%s is named through a link", gitDir)
	}
	common := CommonGitDir(gitDir)
	for _, file := range []string{gitDir + "/HEAD", common + "/config"} {
		if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a git folder", gitDir)
		}
	}
	return nil
}

// gitMounts shows a git folder, the outermost mount first. Other worktrees'
// entries are read-only: their checkouts are unseen, so git would prune them,
// and were they hidden it would collect the commits that only they hold.
func gitMounts(gitDir string) []Mount {
	common := CommonGitDir(gitDir)
	mounts := []Mount{{Source: common, Target: common, Writable: true}}
	others := filepath.Join(common, "worktrees")
	if info, err := os.Lstat(others); err == nil && info.IsDir() {
		mounts = append(mounts, Mount{Source: others, Target: others})
	}
	if common != gitDir {
		mounts = append(mounts, Mount{Source: gitDir, Target: gitDir, Writable: true})
	}
	return mounts
}
