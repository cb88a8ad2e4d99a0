package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/index"

	"realm/hostfs"
)

// gitPart is the role of a path in a git folder.
type gitPart int

const (
	notGit gitPart = iota
	// gitSetup is the folder itself, its config, hooks and the like.
	gitSetup
	gitObject
	gitRef
	// gitState goes with the refs: the index, reflogs, a merge or rebase under way.
	gitState
)

// inGit returns the .git folder, or bare repository named NAME.git, that path
// lies in. Its submodules and linked worktrees count as part of it.
func inGit(path string) (gitDir string, part gitPart) {
	at := strings.Index(path+"/", ".git/")
	if at < 0 {
		return "", notGit
	}
	gitDir, inside := path[:at+len(".git")], path[min(len(path), at+len(".git/")):]
	names := strings.Split(inside, "/")
	// What git gc derives from the refs must not hold up an undo when they stay.
	if derived := "/" + inside; InGitFolder(gitDir) && (inside == "info/refs" ||
		strings.HasSuffix(derived, "/objects/info/packs") || strings.Contains(derived, "/objects/info/commit-graph")) {
		return gitDir, gitState
	}
	// A submodule's name may have any number of segments.
	nested := names[0] == "modules" || names[0] == "worktrees"
	for i, name := range names {
		switch name {
		case "objects":
			// The list of alternates is no object.
			if i+1 < len(names) && names[i+1] == "info" {
				return gitDir, gitSetup
			}
			return gitDir, gitObject
		case "refs", "HEAD", "packed-refs", "reftable":
			return gitDir, gitRef
		case "logs", "index":
			return gitDir, gitState
		case "", "hooks", "config", "info", "description", "branches":
			return gitDir, gitSetup
		}
		if !nested && name != "lfs" {
			break
		}
	}
	if !InGitFolder(gitDir) {
		return "", notGit
	}
	return gitDir, gitState
}

// InGitFolder reports whether path has a segment .git, which git apply refuses.
func InGitFolder(path string) bool {
	return strings.Contains(path, ".git") && slices.Contains(strings.Split(path, "/"), ".git")
}

// transient files belong to a write under way. A restored index.lock would stop git.
func transient(path, name string) bool {
	return hostfs.IsTemp(name) || strings.HasSuffix(name, ".lock") && InGitFolder(path)
}

// readIndex returns nil for what it cannot read, which the workload may have written.
func readIndex(data []byte) (entries []*index.Entry) {
	defer func() { _ = recover() }()
	var parsed index.Index
	if index.NewDecoder(bytes.NewReader(data)).Decode(&parsed) != nil {
		return nil
	}
	return parsed.Entries
}

// indexGist hashes what an index stages, without the stat data that git status
// refreshes. It is zero for an index that has to be compared byte by byte.
func indexGist(data []byte) Hash {
	entries := readIndex(data)
	if len(entries) == 0 {
		return Hash{}
	}
	sum := sha256.New()
	for _, e := range entries {
		fmt.Fprintf(sum, "%s\x00%s%d %d %t %t\n", e.Name, e.Hash[:], uint32(e.Mode), int(e.Stage), e.SkipWorktree, e.IntentToAdd)
	}
	return Hash(sum.Sum(nil))
}
