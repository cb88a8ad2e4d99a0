package hostfs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// sumOfOld is the SHA-256 of "old".
const sumOfOld = "cba06b5736faf67e54b07b561eae94395e774c517a7d910a54369e1263ccfbd4"

// stagesOfAWrite asks the code, so that a new stage cannot go untested.
func stagesOfAWrite(t *testing.T) (stages []string) {
	f := newFixture(t)
	f.beforeStage = func(name string) error {
		stages = append(stages, name)
		return nil
	}
	f.must(f.write("f", "", WriteOptions{}))
	if at := slices.Index(stages, "rename"); at < 0 || !slices.Contains(stages[:at], "sync") || stages[len(stages)-1] != "sync folder" {
		t.Fatalf("the stages are %v", stages)
	}
	return stages
}

// eachStage runs interrupt on an old file and on a new one with missing
// parents, and requires the workspace to be wholly as before or as after.
func eachStage(t *testing.T, interrupt func(f *fixture, path, stage string)) {
	for _, stage := range stagesOfAWrite(t) {
		for path, after := range map[string]string{"f": "f=new", "a/b/g": "a/, a/b/, a/b/g=new, f=old"} {
			t.Run(stage+"_"+filepath.Base(path), func(t *testing.T) {
				f := newFixture(t, "f=old")
				journal := t.TempDir()
				f.must(f.KeepJournal(journal + "/key."))
				interrupt(f, path, stage)
				if stage != "sync folder" {
					after = "f=old"
				}
				f.wantTree(after)
				if notes := treeOf(journal); notes != "" {
					t.Errorf("the journal holds %q", notes)
				}
			})
		}
	}
}

func TestWriteFailsAtEveryStage(t *testing.T) {
	eachStage(t, func(f *fixture, path, stage string) {
		f.beforeStage = func(name string) error {
			if name == stage {
				return unix.ENOSPC
			}
			return nil
		}
		want := spec.WriteNotAtomic
		if stage == "sync folder" {
			want = spec.IOFailed
		}
		f.wantCode(f.write(path, "new", WriteOptions{}), want)
	})
}

func TestWriteIsKilledAtEveryStage(t *testing.T) {
	if order := strings.Split(os.Getenv("HOSTFS_TEST_VICTIM"), "\n"); len(order) == 4 {
		w, err := Bind(order[0])
		f := &fixture{Workspace: w, t: t}
		f.must(err)
		f.must(f.KeepJournal(order[1]))
		f.beforeStage = func(name string) error {
			if name == order[3] {
				return unix.Kill(os.Getpid(), unix.SIGKILL)
			}
			return nil
		}
		t.Fatalf("still alive: %v", f.write(order[2], "new", WriteOptions{}))
	}
	eachStage(t, func(f *fixture, path, stage string) {
		victim := exec.Command(os.Args[0], "-test.run=^TestWriteIsKilledAtEveryStage$")
		victim.Env = append(os.Environ(), "HOSTFS_TEST_VICTIM="+strings.Join([]string{f.root, f.journal, path, stage}, "\n"))
		if out, _ := victim.CombinedOutput(); victim.ProcessState.Sys().(syscall.WaitStatus).Signal() != unix.SIGKILL {
			f.t.Fatalf("the writer was not killed: %s", out)
		}
		if left := strings.Contains(treeOf(f.root), tempMark); left != (stage != "create" && stage != "sync folder") {
			f.t.Errorf("before the next start, the workspace holds %q", treeOf(f.root))
		}
		f.must(f.KeepJournal(f.journal))
	})
}

func TestTheJournalRemovesOnlyTemporaryFiles(t *testing.T) {
	temp := tempName("f", strings.Repeat("0", tempIDDigits))
	f := newFixture(t, temp+"=another's", "f=old")
	journal := t.TempDir()
	for name, rel := range map[string]string{"key.1": "f", "key.2": "", "key.3": "../" + temp, "other.1": temp} {
		f.must(os.WriteFile(journal+"/"+name, []byte(rel), 0o600))
	}
	f.must(f.KeepJournal(journal + "/key."))
	f.wantTree(temp + "=another's, f=old")
	if notes := treeOf(journal); notes != "other.1="+temp {
		t.Errorf("the journal holds %q", notes)
	}
}

func TestATemporaryFileIsNoCredential(t *testing.T) {
	for _, name := range []string{"env", "env.ts", "f", strings.Repeat("é", 127)} {
		temp := tempName(name, strings.Repeat("0", tempIDDigits))
		if err := defaultJudge.MayWrite(Object{Path: temp}); err != nil || !IsTemp(temp) || len(temp) > unix.NAME_MAX {
			t.Errorf("%q: %v", temp, err)
		}
	}
}

func TestWriteSeesWhatChangedMeanwhile(t *testing.T) {
	for name, c := range map[string]struct {
		path, ifMatch string
		meanwhile     func(root string) error
		code          spec.Code
		tree          string
	}{
		"edited":  {"d/f", sumOfOld, func(r string) error { return os.WriteFile(r+"/d/f", []byte("odd"), 0) }, spec.LockConflict, "d/, d/f=odd"},
		"deleted": {"d/f", sumOfOld, func(r string) error { return os.Remove(r + "/d/f") }, spec.LockConflict, "d/"},
		"moved":   {"d/f", "", func(r string) error { return os.Rename(r+"/d", r+"/.ssh") }, spec.LockConflict, ".ssh/, .ssh/f=old"},
		"linked":  {"d/g", "", func(r string) error { return os.Symlink("f", r+"/d/g") }, spec.PathEscape, "d/, d/f=old, d/g -> f"},
		"a key": {
			"a.pem", "", func(r string) error { return os.WriteFile(r+"/a.pem", []byte("PRIVATE KEY"), 0o600) },
			spec.CredentialPathDenied, "a.pem=PRIVATE KEY, d/, d/f=old",
		},
		"nothing": {"d/f", strings.ToUpper(sumOfOld), func(string) error { return nil }, "", "d/, d/f=new"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "d/f=old")
			f.beforeStage = func(name string) error {
				if name == "sync" {
					f.must(c.meanwhile(f.root))
				}
				return nil
			}
			f.wantCode(f.write(c.path, "new", WriteOptions{Judge: defaultJudge, IfMatch: c.ifMatch}), c.code)
			f.wantTree(c.tree)
		})
	}
}

func TestWriteRefusals(t *testing.T) {
	f := newFixture(t, "d/", "f=old", "link -> f")
	f.wantCode(f.write("link", "new", WriteOptions{}), spec.PathEscape)
	f.wantCode(f.write("d", "new", WriteOptions{Force: true}), spec.WrongFileType)
	f.wantCode(f.write("f/a/b", "new", WriteOptions{}), spec.WrongFileType)
	f.wantCode(f.write("new.pem", "PRIVATE KEY", WriteOptions{Judge: defaultJudge}), spec.CredentialPathDenied)
	f.wantTree("d/, f=old, link -> f")
}

func TestWriteKeepsTheModeButNotSetuid(t *testing.T) {
	f := newFixture(t, "f=old")
	for mode, want := range map[uint32]uint32{0o755: 0o755, 0o400: 0o400, 0o666: 0o666, 0o6755: 0o755} {
		f.must(unix.Chmod(f.root+"/f", mode))
		f.must(f.write("f", "new", WriteOptions{}))
		if got := f.at("f").Stat.Mode & 0o7777; got != want {
			t.Errorf("mode %o became %o", mode, got)
		}
	}
}

func TestWriteKeepsTheACL(t *testing.T) {
	const name = "system.posix_acl_access"
	// user::rw-, user:1234:rw-, group::---, mask::rw-, other::---
	const acl = "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x06\x00\xd2\x04\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x06\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	f := newFixture(t, "f=old")
	f.must(unix.Setxattr(f.root+"/f", name, []byte(acl), 0))
	f.must(f.write("f", "new", WriteOptions{}))
	got := make([]byte, len(acl))
	if _, err := unix.Getxattr(f.root+"/f", name, got); string(got) != acl {
		t.Errorf("the ACL is %q, %v", got, err)
	}
}

func TestRestoringChanges(t *testing.T) {
	f := newFixture(t, "was-link -> $OUT/f", "was-file=old", "out -> $OUT")
	_, err := f.at("was-link").Write(context.Background(), strings.NewReader("new"), WriteOptions{Force: true, Perm: new(fs.FileMode(0o751))})
	f.must(errors.Join(err, f.at("was-file").Symlink("x"), f.at("p/q").Mkdir(), f.at("p/q").Chmod(0o500)))
	f.wantCode(f.at("out").Chmod(0o700), spec.WrongFileType)
	if err := f.at("out").Mkdir(); err == nil {
		t.Error("a link passed for a folder")
	}
	if err := f.at("p").Unlink(); !errors.Is(err, unix.ENOTEMPTY) {
		t.Errorf("unlinking a full folder: %v", err)
	}
	f.must(f.at("out").Unlink())
	f.wantTree("p/, p/q/, was-file -> x, was-link=new")
	if file, folder := f.at("was-link").Stat.Mode&0o777, f.at("p/q").Stat.Mode&0o777; file != 0o751 || folder != 0o500 {
		t.Errorf("the modes are %o and %o", file, folder)
	}
}

func TestLocks(t *testing.T) {
	f, ctx := newFixture(t), context.Background()
	unlock, err := f.Lock(ctx, "a/b", "first")
	f.must(err)
	for rel, free := range map[string]bool{"a/b": false, "a": false, ".": false, "a/b/c": false, "a/bc": true, "b": true} {
		if _, got := f.locks.try(rel, "second"); got != free {
			t.Errorf("%q is free: %v", rel, got)
		}
	}
	_, err = f.Lock(ctx, "a/b", "second")
	f.wantCode(err, spec.LockConflict)
	go unlock()
	_, err = f.Lock(ctx, "a/b", "first")
	f.must(err)
}
