package guard

import (
	"bytes"
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"realm/hostfs/guard/internal/rule"
	"realm/spec/change"
)

// maxStagedBytes bounds a file whose content is judged.
const maxStagedBytes = max(rule.MaxInstructionBytes, rule.MaxProtectedBytes)

// staging judges what a command writes to a file whose content decides, such as a git
// config. The gate holds that content back and calls commit with it, while no other
// change is under way.
type staging struct {
	change.Stage
	g    *Guard
	call uint64
	path string
	id   identity
	// sources are those whose claims the file's coming may change.
	sources []string
	// current is what the file holds. previous is what it held before, if it existed.
	current, previous []byte
	existed           bool
	// restoring says that it is protected, and may have previous back unjudged.
	restoring bool
}

func (g *Guard) stage(call uint64, asked rule.Change, v rule.Verdict) *staging {
	s := &staging{g: g, call: call, path: asked.Path, current: []byte(v.Initial), restoring: v.Restoring}
	s.Stage = change.Stage{Initial: s.current, Limit: maxStagedBytes, Commit: s.commit}
	if asked.Op == change.Write {
		s.current, _ = g.world.Read(s.path, maxStagedBytes)
		s.previous, s.existed = s.current, true
	} else if l, ok := g.loans.take(s.path); ok {
		s.previous, s.existed = l.content, true
	}
	return s
}

func (s *staging) opened() {
	f, _ := s.g.stat(s.path)
	s.id = f.id
}

// leased is the world during a commit. The gate holds a lease on the staged file, so an
// open of it would block; its content comes from memory instead.
type leased struct {
	world
	s *staging
}

func (w leased) Read(path string, limit int64) ([]byte, error) {
	if path == w.s.path {
		return w.s.current, nil
	}
	return w.world.Read(path, limit)
}

func (s *staging) judge(content []byte) rule.Verdict {
	if len(content) > maxStagedBytes {
		return rule.Verdict{Refusal: &rule.Refusal{Path: s.path, Reason: "is over 16 MiB, and too large to check", Rule: "a checked file"}}
	} else if s.restoring && s.existed && bytes.Equal(content, s.previous) {
		return rule.Verdict{}
	}
	w, asked := leased{s.g.world, s}, rule.Change{Op: change.Write, Path: s.path, Kind: rule.Regular, Content: content, Known: true}
	v, _ := s.g.sealed(w, asked, rule.Decide(w, asked))
	return v
}

func (s *staging) commit(content []byte, final bool, write func([]byte) error) {
	v := s.judge(content)
	refusal := v.Refusal
	if refusal != nil && !final {
		return
	} else if refusal != nil {
		// The final content is refused, but an earlier part may already be in the file. Put back
		// what it held before the command, unless that is itself refused by now.
		if content, v = s.previous, s.judge(s.previous); v.Refusal != nil {
			content = s.current
		}
	}
	err := write(content)
	s.current = content
	if f, _ := s.g.stat(s.path); refusal != nil && !s.existed && f.id == s.id {
		_ = s.g.inFolder(s.path, func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) })
	}
	s.g.derive(append(append(v.Sources, s.sources...), s.g.claims.affected(s.path, false)...))
	if refusal != nil {
		outcome := "what the command wrote there was dropped"
		if s.restoring && s.existed {
			// Git saw its write succeed, so it has moved HEAD and the index.
			outcome += ". If git wrote it, the old content now looks like a local edit: do not commit it, which would revert the change. The user can run `git checkout` on the file"
		}
		s.g.refuse(s.call, refusal, outcome)
	} else if err != nil {
		s.g.notify(Event{Call: s.call}, KindProtected, "check the free space, and write it again", "%q could not be written: %v", s.g.shown(s.path), err)
	}
}

// loan is a copy of a protected file that a command was allowed to remove, as git does
// before it checks out another version. If no new file follows, repay puts this one
// back: removing it could switch off a check that the user relies on.
type loan struct {
	call    uint64
	content []byte
	stat    unix.Stat_t
}

type loans struct {
	mu     sync.Mutex
	byPath map[string]loan
}

func (ls *loans) take(path string) (loan, bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l, ok := ls.byPath[path]
	delete(ls.byPath, path)
	return l, ok
}

func (g *Guard) lend(call uint64, path string) {
	l := loan{call: call}
	var err error
	if l.content, err = g.world.Read(path, maxStagedBytes); err != nil || unix.Lstat(path, &l.stat) != nil {
		return
	}
	g.loans.mu.Lock()
	defer g.loans.mu.Unlock()
	if g.loans.byPath == nil {
		g.loans.byPath = map[string]loan{}
	}
	g.loans.byPath[path] = l
}

// repay puts back the protected files that a call removed and did not write again. A
// file that one of the user's commits lacks stays removed, since a checkout of that
// commit would remove it. Call 0 stands for all calls.
func (g *Guard) repay(call uint64) {
	due := map[string]loan{}
	g.loans.mu.Lock()
	for path, l := range g.loans.byPath {
		if call == 0 || l.call == call {
			due[path] = l
			delete(g.loans.byPath, path)
		}
	}
	g.loans.mu.Unlock()
	for path, l := range due {
		if top, r := rule.Checkout(g.world, path); top != "" {
			if v := g.versions(r, rule.Relative(top, path)); v.Any() && v.Lacks() {
				continue
			}
		}
		if g.putBack(path, l.content, &l.stat) == nil {
			g.refuse(call, &rule.Refusal{Path: path, Reason: "is protected, and no commit of the user's is without it", Rule: "a checkout"}, "it was put back")
		}
	}
}

// putBack makes a file that is missing, and its folders, with the owner and mode in st.
func (g *Guard) putBack(path string, content []byte, st *unix.Stat_t) error {
	if dir, _ := rule.Split(path); g.writable(dir) && g.world.Kind(dir) == rule.Absent {
		folder := *st
		folder.Mode = unix.S_IFDIR | 0o755
		if err := g.putBack(dir, nil, &folder); err != nil {
			return err
		}
	}
	return g.inFolder(path, func(dir int, name string) (err error) {
		flags := unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL
		if st.Mode&unix.S_IFMT == unix.S_IFDIR {
			flags, err = unix.O_RDONLY|unix.O_DIRECTORY, unix.Mkdirat(dir, name, 0o700)
		}
		if err != nil {
			return err
		}
		fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		f := os.NewFile(uintptr(fd), path)
		if len(content) > 0 {
			_, err = f.Write(content)
		}
		return errors.Join(err, takeAfter(fd, st), f.Close())
	})
}
