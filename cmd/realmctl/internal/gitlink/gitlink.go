// Package gitlink finds the parts of a repository that lie outside a workspace.
// It does not trust a .git file or link, which a command may have made: a git
// folder counts only if it names the checkout in turn, or has indexed its files.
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

// follow returns the git folder of a checkout, with links resolved. The checkout's path must be free of links.
func follow(checkout string) (string, error) {
	pointer := filepath.Join(checkout, ".git")
	gitDir := spec.Resolve(pointer)
	if info, err := os.Lstat(pointer); err == nil && info.Mode().IsRegular() {
		unsafeName, ok := strings.CutPrefix(firstLine(pointer), "gitdir: ")
		if !ok {
			return "", errors.New("the .git file names no git folder")
		}
		gitDir = from(checkout, unsafeName)
	}
	if spec.Within(gitDir, checkout) {
		return gitDir, nil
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
	if back != pointer && !hasSeen(gitDir, checkout) {
		return "", fmt.Errorf("%s does not point back to this folder, and its index is of other files; if it is this folder's, run `git status` and then init again", gitDir)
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
	line, _, _ := strings.Cut(head(path), "\n")
	return strings.TrimSuffix(line, "\r")
}

func head(path string) string {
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
	return string(text)
}

// coreWorktree uses git as a parser only: outside any repository, and given
// --file, it obeys nothing that the file says.
func coreWorktree(gitDir string) string {
	git := exec.Command("git", "config", "--file", filepath.Join(gitDir, "config"), "--no-includes", "--null", "--get", "core.worktree")
	git.Dir, git.Env = "/", []string{"GIT_CONFIG_NOSYSTEM=1"}
	value, _ := git.Output()
	return strings.TrimSuffix(string(value), "\x00")
}
