package gate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"realm/spec/change"
)

// The main thread must stay out of the tests' hands: it cannot end, and would stay confined.
func init() { runtime.LockOSThread() }

// bench is a real gate in the test's own process, before a folder and one confined thread.
type bench struct {
	*Gate
	t    testing.TB
	dir  string
	work chan func()

	mu   sync.Mutex
	rule func(*change.Change) change.Ruling
	// asked describes each change, with its paths relative to dir.
	asked []string
}

func (b *bench) Locate(inside string) string {
	if within(inside, b.dir) {
		return inside
	}
	return ""
}

func (b *bench) Holds(inside string) bool { return inside != b.dir && within(b.dir, inside) }

func (b *bench) Rule(c *change.Change) (ruling change.Ruling) {
	b.mu.Lock()
	b.asked = append(b.asked, strings.TrimSpace(strings.ReplaceAll(fmt.Sprintf("%d %s %s", c.Op, c.At.Path, c.From.Path), b.dir+"/", "")))
	rule := b.rule
	b.mu.Unlock()
	if rule != nil {
		ruling = rule(c)
	}
	return ruling
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newBench(t testing.TB, rule func(*change.Change) change.Ruling) *bench {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	b := &bench{t: t, dir: dir, rule: rule}
	b.Gate, err = New(Config{Supervisor: os.Getpid(), Arbiter: b})
	must(t, err)
	t.Cleanup(b.Close)
	b.work = b.confined()
	return b
}

// confine does to the calling thread what the supervisor does to its own.
func (b *bench) confine() (listener int, err error) {
	rules, err := b.Ruleset()
	if err != nil {
		return -1, err
	}
	defer unix.Close(rules)
	code := Filter(false)
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]})))
	if errno == 0 {
		_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(rules), 0, 0)
	}
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

// confined starts a thread behind the gate, with dir as its working folder.
func (b *bench) confined() chan func() {
	work, listener, confined := make(chan func()), -1, make(chan error)
	go func() {
		runtime.LockOSThread()
		err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Chdir(b.dir), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		if err == nil {
			listener, err = b.confine()
		}
		confined <- err
		for do := range work {
			do()
		}
	}()
	b.t.Cleanup(func() { close(work) })
	must(b.t, <-confined)
	must(b.t, b.Serve(listener))
	return work
}

func (b *bench) start(thread chan func(), call func() error) chan error {
	result := make(chan error, 1)
	thread <- func() { result <- call() }
	return result
}

func (b *bench) want(want error, call func() error) {
	b.t.Helper()
	if err := <-b.start(b.work, call); !errors.Is(err, want) {
		b.t.Errorf("got %v, want %v", err, want)
	}
}

func (b *bench) content(name string) string {
	data, err := os.ReadFile(filepath.Join(b.dir, name))
	if err != nil {
		return "nothing"
	}
	return string(data)
}

func write(name, content string) func() error {
	return func() error { return os.WriteFile(name, []byte(content), 0o644) }
}

func TestTheArbiterHearsWhereAChangeLands(t *testing.T) {
	b := newBench(t, nil)
	for _, call := range []func() error{
		func() error { return os.Mkdir("d", 0o755) },
		func() error { return os.Symlink("d/../d/f", "link") },
		write("link", "made"),
		write(b.dir+"//d/./f", "again"),
		func() error { return os.Chmod("link", 0o600) },
		func() error { return os.Link("d/f", "g") },
		func() error { return os.Rename("d", "e") },
		func() error { return unix.Unlink("link") },
	} {
		b.want(nil, call)
	}
	// What the kernel would refuse anyway is no attempt at a change.
	b.want(unix.EEXIST, func() error { return os.Mkdir("e", 0o755) })
	b.want(unix.ENOTEMPTY, func() error { return unix.Rmdir("e") })
	b.want(unix.ENOENT, write("missing/f", ""))
	b.want(unix.EBUSY, func() error { return unix.Rename(filepath.Dir(b.dir), filepath.Dir(b.dir)+"-moved") })
	want := []string{
		fmt.Sprint(change.Mkdir, " d"), fmt.Sprint(change.Symlink, " link"), fmt.Sprint(change.Create, " d/f"), fmt.Sprint(change.Write, " d/f"),
		fmt.Sprint(change.Chmod, " d/f"), fmt.Sprint(change.Link, " g d/f"), fmt.Sprint(change.Rename, " e d"), fmt.Sprint(change.Remove, " link"),
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Equal(b.asked, want) || b.content("e/f") != "again" {
		t.Errorf("asked %q, want %q; the file holds %q", b.asked, want, b.content("e/f"))
	}
}

func TestRulings(t *testing.T) {
	var prepared, done atomic.Bool
	b := newBench(t, func(c *change.Change) change.Ruling {
		switch name := filepath.Base(c.At.Path); {
		case name == "refused":
			return change.Ruling{Errno: unix.EROFS}
		case name == "endless":
			return change.Ruling{First: func() {}}
		case !prepared.Load():
			return change.Ruling{First: func() { prepared.Store(true) }}
		case !c.Alone:
			return change.Ruling{Alone: true}
		}
		return change.Ruling{Done: done.Store}
	})
	b.want(unix.EROFS, write("refused", "x"))
	b.want(unix.EAGAIN, write("endless", "x"))
	b.want(nil, write("careful", "x"))
	if got := b.content("refused") + b.content("endless") + b.content("careful"); got != "nothingnothingx" || !done.Load() {
		t.Errorf("the files hold %q, and Done got %v", got, done.Load())
	}
}

func TestStagedContentIsJudgedFirst(t *testing.T) {
	b := newBench(t, func(*change.Change) change.Ruling {
		return change.Ruling{Stage: &change.Stage{Initial: []byte("pending"), Limit: 100, Commit: func(content []byte, _ bool, write func([]byte) error) {
			if string(content) == "good" {
				_ = write(content)
			}
		}}}
	})
	b.want(nil, write("a", "good"))
	b.want(nil, write("b", "bad"))
	if b.Flush(); b.content("a") != "good" || b.content("b") != "pending" {
		t.Errorf("the files hold %q and %q", b.content("a"), b.content("b"))
	}
}

func TestASlowCallHoldsUpNoOther(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	b := newBench(t, func(c *change.Change) change.Ruling {
		if filepath.Base(c.At.Path) == "slow" {
			close(entered)
			<-release
		}
		return change.Ruling{}
	})
	b.want(nil, func() error { return unix.Mkfifo("fifo", 0o600) })
	blocked, slow := b.start(b.confined(), write("fifo", "piped")), b.start(b.confined(), write("slow", "x"))
	<-entered
	b.want(nil, write("quick", "x"))
	close(release)
	if got := b.content("fifo"); got != "piped" {
		t.Errorf("the FIFO gave %q", got)
	}
	must(t, errors.Join(<-blocked, <-slow))
}

func TestAClosedGateLetsNothingThrough(t *testing.T) {
	b := newBench(t, nil)
	b.want(nil, write("f", "before"))
	b.Close()
	b.want(unix.ENOSYS, write("f", "after"))
	b.want(unix.ENOSYS, func() error { return os.Chmod("f", 0) })
	if got := b.content("f"); got != "before" {
		t.Errorf("the file holds %q", got)
	}
}
