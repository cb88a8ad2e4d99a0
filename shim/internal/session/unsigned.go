package session

import (
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// reflogTail is how much of the end of a reflog is searched for commits.
const reflogTail = 64 << 10

// WatchUnsigned returns what tells a user who signs their commits that some
// were made unsigned since this call. Git inside cannot be made to sign without
// a grant, and failing every commit would stop the work for nothing.
func (s *Session) WatchUnsigned() (notices func() []spec.Notice) {
	keys := GuardOf[*Keys](s).current()
	if !keys.user.Signing.Always || keys.signer != nil {
		return func() []spec.Notice { return nil }
	}
	reflog := s.gitDir(s.Policy()) + "/logs/HEAD"
	_, size := readReflog(reflog, -1)
	return func() []spec.Notice {
		// After a grant, the last of them may well be signed.
		if added, _ := readReflog(reflog, size); !addsCommit(added) || GuardOf[*Keys](s).current().signer != nil {
			return nil
		}
		return []spec.Notice{{
			Kind: "unsigned", Message: "the user signs their commits, but those made in the sandbox are not signed",
			Hint: "the user can let them be by running, outside the sandbox: realmctl allow --sign; `git commit --amend --no-edit` then signs the last",
		}}
	}
}

// readReflog returns the file's size, and unless from is negative, what it holds
// from there. A command decides what is at the path, so no link is followed.
func readReflog(unsafePath string, from int64) (text string, size int64) {
	fd, err := unix.Openat2(unix.AT_FDCWD, unsafePath, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return "", 0
	}
	f := os.NewFile(uintptr(fd), unsafePath)
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return "", 0
	}
	if size = info.Size(); from >= 0 && from < size {
		data, _ := io.ReadAll(io.NewSectionReader(f, max(from, size-reflogTail), reflogTail))
		text = string(data)
	}
	return text, size
}

// addsCommit reports whether one of the reflog's lines made a commit, as
// opposed to moving to one that was there.
func addsCommit(lines string) bool {
	for line := range strings.Lines(lines) {
		_, message, _ := strings.Cut(line, "\t")
		action, outcome, _ := strings.Cut(message, ": ")
		verb, _, _ := strings.Cut(action, " ")
		if slices.Contains([]string{"commit", "cherry-pick", "revert", "am"}, verb) || strings.HasPrefix(outcome, "Merge made") ||
			slices.ContainsFunc([]string{"(pick)", "(reword)", "(squash)", "(fixup)", "(continue)"}, func(step string) bool { return strings.HasSuffix(action, step) }) {
			return true
		}
	}
	return false
}
