package statedir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"realm/spec"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func prepared(t *testing.T) Dir {
	d := Dir(filepath.Join(t.TempDir(), "state"))
	must(t, d.Prepare())
	return d
}

func locked(t *testing.T, d Dir, key string) *os.File {
	t.Helper()
	lock, err := d.TryLock(key)
	if lock == nil {
		t.Fatalf("the lock is held: %v", err)
	}
	t.Cleanup(func() { lock.Close() })
	return lock
}

func lay(t *testing.T, path string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("x"), 0o600))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestPrepareClosesItsOwnFolderAndRefusesAnyOther(t *testing.T) {
	top := t.TempDir()
	must(t, os.Mkdir(top+"/open", 0o755), os.Mkdir(top+"/shared", 0o700), os.Chmod(top+"/shared", 0o777), os.Symlink("open", top+"/link"))
	for _, name := range []string{"shared", "link"} {
		if err := Dir(top + "/" + name).Prepare(); spec.CodeOf(err) != spec.StateUnusable {
			t.Errorf("%s: got %v", name, err)
		}
	}
	must(t, Dir(top+"/open").Prepare())
	if info, _ := os.Stat(top + "/open"); info.Mode().Perm() != 0o700 {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestAWorkspacesLockHasOneHolder(t *testing.T) {
	d, key := prepared(t), Key("/w")
	lock := locked(t, d, key)
	must(t, SetHolder(lock, 42))
	second, err := d.TryLock(key)
	if pid, held := d.Holder(key); second != nil || err != nil || pid != 42 || !held {
		t.Fatalf("a second taker got %v, %v; the holder is %d, %v", second, err, pid, held)
	}
	released := d.Released(key)
	select {
	case <-released:
		t.Fatal("released while held")
	case <-time.After(20 * time.Millisecond):
	}
	must(t, d.Unlock(key, lock))
	<-released
	if _, held := d.Holder(key); held || len(d.Keys()) != 0 {
		t.Errorf("held %v, with the keys %v", held, d.Keys())
	}
}

func TestUnlockLeavesALaterSessionsFiles(t *testing.T) {
	d, key := prepared(t), Key("/w")
	old := locked(t, d, key)
	must(t, os.RemoveAll(string(d)), d.Prepare())
	locked(t, d, key)
	must(t, d.Unlock(key, old))
	if _, held := d.Holder(key); !held {
		t.Error("the later session lost its lock")
	}
}

func TestOnlyARecordWithAShimIsLive(t *testing.T) {
	d, live, dead, torn := prepared(t), Key("/live"), Key("/dead"), Key("/torn")
	must(t, SetHolder(locked(t, d, live), 42), d.WriteRecord(Record{SessionID: live + "-1"}), d.WriteRecord(Record{SessionID: dead + "-1"}))
	lay(t, d.join("sessions", torn+"-1.json"))
	if got := d.LiveRecords(); len(got) != 1 || got[0].SessionID != live+"-1" || len(d.Keys()) != 3 {
		t.Errorf("got %+v, with the keys %v", got, d.Keys())
	}
	must(t, d.RemoveRecords(dead), d.RemoveRecords(torn))
	if got := d.Keys(); len(got) != 1 || got[0] != live {
		t.Errorf("got %v", got)
	}
}

func TestASocketWorksAtAPathOfAnyLength(t *testing.T) {
	for _, name := range []string{"s", strings.Repeat("long", 40)} {
		d, key := Dir(filepath.Join(t.TempDir(), name)), Key("/w")
		must(t, d.Prepare())
		answers := func() bool {
			conn, err := d.Dial(key)
			if must(t, err); conn != nil {
				conn.Close()
			}
			return conn != nil
		}
		before := answers()
		listener, err := d.Listen(key)
		must(t, err)
		during := answers()
		if listener.Close(); before || !during || answers() {
			t.Errorf("%d bytes: answered before %v, during %v, after %v", len(d.Socket(key)), before, during, answers())
		}
	}
}

func TestForkNames(t *testing.T) {
	for name, want := range map[string]bool{
		"fix-login": true, "v1.2_a": true, "": false, "-f": false, ".a": false, "a/b": false, "a..b": false,
		"a.": false, "a.lock": false, "a b": false, "é": false, strings.Repeat("a", maxForkName+1): false,
	} {
		if err := CheckForkName(name); (err == nil) != want {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestAForkIsWholeOrAbsent(t *testing.T) {
	d := prepared(t)
	f, full := d.ForkPlace("/w", "a"), errors.New("the disk is full")
	var failure error
	fill := func(draft Fork) error {
		lay(t, draft.Tree()+"/file")
		lay(t, d.Home(f.Key())+"/file")
		if rival := d.MakeFork(f, nil); spec.CodeOf(rival) != spec.LockConflict || len(d.Forks("")) != 0 {
			t.Errorf("meanwhile a second maker got %v, and the forks are %v", rival, d.Forks(""))
		}
		return failure
	}
	failure = full
	if err := d.MakeFork(f, fill); !errors.Is(err, full) || len(d.forkFolders("")) != 0 || exists(d.Home(f.Key())) {
		t.Fatalf("got %v, and %v is left", err, d.forkFolders(""))
	}
	failure = nil
	must(t, d.MakeFork(f, fill))
	if got, err := d.Fork("/w", "a"); err != nil || !exists(got.Tree()+"/file") || spec.CodeOf(d.MakeFork(f, nil)) != spec.AlreadyExists {
		t.Fatalf("got %+v, %v", got, err)
	}
	must(t, d.RemoveFork(f))
	if _, err := d.Fork("/w", "a"); spec.CodeOf(err) != spec.NotFound || exists(d.Home(f.Key())) {
		t.Errorf("after its removal: %v", err)
	}
}

func TestAKilledMakersDraftIsClearedAway(t *testing.T) {
	d := prepared(t)
	draft := d.ForkPlace("/w", "a").transient()
	lay(t, draft.Tree()+"/file")
	for _, dryRun := range []bool{true, false} {
		if _, err := d.ClearForkLeftovers("", dryRun); err != nil || exists(draft.Dir) != dryRun {
			t.Errorf("dry run %v: got %v", dryRun, err)
		}
	}
}

func TestPruneTakesCachesAndFollowsNoLink(t *testing.T) {
	d, key, outside := prepared(t), Key("/w"), t.TempDir()
	home := d.Home(key)
	for _, path := range []string{home + "/.bashrc", home + "/go/pkg/mod/file", outside + "/registry/canary"} {
		lay(t, path)
	}
	must(t, os.Chmod(home+"/go/pkg/mod", 0o500), os.Symlink(outside, home+"/.cargo"), os.Symlink(outside, home+"/.cache"), d.LabelHome("/w"))
	_, err := d.PruneHome(key, false, false)
	if err != nil || exists(home+"/go/pkg") || !exists(home+"/.bashrc") || d.HomeOf(key) != "/w" {
		t.Errorf("the caches alone: %v", err)
	}
	if _, err := d.PruneHome(key, true, false); err != nil || len(d.Homes()) != 0 || d.HomeOf(key) != "" || !exists(outside+"/registry/canary") {
		t.Errorf("the whole: %v", err)
	}
}
