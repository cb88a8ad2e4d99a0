package gitlink

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"realm/spec"
)

// Layout is what git in a workspace needs from outside it. All paths are free of links.
type Layout struct {
	// GitDir is empty if it lies in the workspace, or there is none.
	GitDir string
	// Top is the checkout of which the workspace is a part, if it is one.
	Top string
	// Borrowed are the folders of objects that the repository's alternates name.
	Borrowed []string
}

// Find looks at a workspace, whose path is free of links. An error says why the
// git folder that it names was passed over.
func Find(workspace string) (l Layout, err error) {
	top := workspace
	for ; !exists(top + "/.git"); top = filepath.Dir(top) {
		if top == "/" {
			return l, nil
		}
	}
	gitDir, err := follow(top)
	if err != nil {
		return l, err
	}
	if top != workspace {
		// Where the home is a checkout, every folder in it lies in one. So the workspace gets
		// the checkout's git folder only if the index tracks a file in the workspace.
		if spec.CheckGitDir(gitDir) != nil || len(indexed(gitDir, top, workspace[len(strings.TrimSuffix(top, "/"))+1:])) == 0 {
			return l, nil
		}
		l.Top = top
	}
	if !spec.Within(gitDir, workspace) {
		l.GitDir = gitDir
	}
	l.borrow(spec.CommonGitDir(gitDir)+"/objects", workspace, func(lender string) bool { return sharesCommit(gitDir, lender) })
	return l, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// maxBorrowed is above the depth of five that git follows.
const maxBorrowed = 16

// borrow follows alternates. A command can name any lender in a repository that
// it made, so the first needs a proof; those that it borrows from in turn do not.
func (l *Layout) borrow(objects, workspace string, proven func(lender string) bool) {
	for line := range strings.Lines(head(objects + "/info/alternates")) {
		lender := from(objects, strings.TrimRight(line, "\r\n"))
		known := slices.Contains(l.Borrowed, lender) || spec.Within(lender, workspace)
		if !known && len(l.Borrowed) < maxBorrowed && filepath.Base(lender) == "objects" && spec.CheckGitDir(filepath.Dir(lender)) == nil && proven(filepath.Dir(lender)) {
			l.Borrowed = append(l.Borrowed, lender)
			l.borrow(lender, workspace, func(string) bool { return true })
		}
	}
}

// sharesCommit reports whether a repository's history has a commit of the
// lender's, whose id nobody knows who has not seen that history.
func sharesCommit(gitDir, lender string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), gitLimit)
	defer cancel()
	recent, _ := readingGit(ctx, gitDir, "rev-list", "--all", "--max-count=20000").Output()
	lookUp := readingGit(ctx, lender, "cat-file", "--batch-check")
	lookUp.Stdin = bytes.NewReader(recent)
	found, _ := lookUp.Output()
	return bytes.Contains(found, []byte(" commit "))
}

const gitLimit = 10 * time.Second

// readingGit returns a git command that only reads. Even that could run two programs which the
// repository's config names, fsmonitor and the fetch of a partial clone, so both are turned off.
func readingGit(ctx context.Context, gitDir string, args ...string) *exec.Cmd {
	git := exec.CommandContext(ctx, "git", append([]string{"--literal-pathspecs", "--git-dir", gitDir, "-c", "core.fsmonitor=false"}, args...)...)
	git.Dir, git.Env = "/", []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL="}
	return git
}

// sample is how many of an index's entries are looked at.
const sample = 200

// indexed returns the inode that a git folder's index has for each of its first
// files below prefix.
func indexed(gitDir, top, prefix string) map[string]uint32 {
	ctx, cancel := context.WithTimeout(context.Background(), gitLimit)
	defer cancel()
	git := readingGit(ctx, gitDir, "--work-tree", top, "ls-files", "--sparse", "--debug", "--", prefix)
	git.Dir = top
	out, err := git.StdoutPipe()
	if err != nil || git.Start() != nil {
		return nil
	}
	defer func() { cancel(); _ = git.Wait() }()
	inodes, name := map[string]uint32{}, ""
	for lines := bufio.NewScanner(out); len(inodes) < sample && lines.Scan(); {
		var dev, ino uint32
		if _, err := fmt.Sscanf(lines.Text(), "  dev: %d ino: %d", &dev, &ino); err == nil {
			inodes[name] = ino
		} else if !strings.HasPrefix(lines.Text(), "  ") {
			name = lines.Text()
		}
	}
	return inodes
}

// hasSeen reports whether a git folder's index was made from this checkout's very
// files. A command can choose where .git leads, but not its files' inode numbers.
func hasSeen(gitDir, checkout string) bool {
	inodes, same := indexed(gitDir, checkout, "."), 0
	for name, ino := range inodes {
		var st syscall.Stat_t
		if path := filepath.Join(checkout, name); spec.Within(spec.Resolve(filepath.Dir(path)), checkout) && syscall.Lstat(path, &st) == nil && uint32(st.Ino) == ino {
			same++
		}
	}
	return 2*same > len(inodes)
}
