// Package gitlink follows the .git file of a linked worktree or a submodule.
// It does not trust that file, which a command may have written: a git folder
// counts only if it names the checkout in turn.
package gitlink

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"realm/spec"
)

// Follow returns the git folder of a checkout, free of links, or "" if the
// checkout needs none outside itself. The checkout's path is free of links.
func Follow(checkout string) (string, error) {
	pointer := filepath.Join(checkout, ".git")
	if info, err := os.Lstat(pointer); err != nil || !info.Mode().IsRegular() {
		return "", nil
	}
	unsafeName, ok := strings.CutPrefix(firstLine(pointer), "gitdir: ")
	if !ok {
		return "", errors.New("the .git file names no git folder")
	}
	gitDir := from(checkout, unsafeName)
	if spec.Within(gitDir, checkout) {
		return "", nil
	}
	if err := spec.CheckGitDir(gitDir); err != nil {
		return "", err
	}
	var back string
	if common := spec.CommonGitDir(gitDir); common == gitDir {
		back = filepath.Join(from(gitDir, coreWorktree(gitDir)), ".git")
	} else if from(gitDir, firstLine(filepath.Join(gitDir, "commondir"))) == common {
		back = from(gitDir, firstLine(filepath.Join(gitDir, "gitdir")))
	}
	if back != pointer {
		return "", fmt.Errorf("%s does not point back to this folder", gitDir)
	}
	return gitDir, nil
}

// from resolves a path that a file in dir holds.
func from(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return spec.Resolve(path)
}

func firstLine(path string) string {
	// O_NONBLOCK keeps a FIFO from hanging the open.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := io.ReadAll(io.LimitReader(f, 2*syscall.PathMax))
	line, _, _ := strings.Cut(string(text), "\n")
	return strings.TrimSuffix(line, "\r")
}

// coreWorktree uses git as a parser only: outside any repository, and given
// --file, it obeys nothing that the file says.
func coreWorktree(gitDir string) string {
	git := exec.Command("git", "config", "--file", filepath.Join(gitDir, "config"), "--no-includes", "--null", "--get", "core.worktree")
	git.Dir, git.Env = "/", []string{"GIT_CONFIG_NOSYSTEM=1"}
	value, _ := git.Output()
	return strings.TrimSuffix(string(value), "\x00")
}
