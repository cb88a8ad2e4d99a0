package gitdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"realm/spec/change"
)

// world is a checkout, with a record that lies beside it.
type world struct {
	*testing.T
	*Ownership
	base, top, key string
}

const commitFunction = `save() { mkdir -p d; echo $1 >d/f; git add d; git commit -qm $1; }; `

func newWorld(t *testing.T, options string) *world {
	base := t.TempDir()
	w := &world{T: t, base: base, top: base + "/r", key: base + "/r/.git"}
	shell(t, base, "git init -q "+options+" r")
	w.restart()
	return w
}

// restart is a kill and a new session.
func (w *world) restart() {
	var err error
	w.Ownership, err = OpenOwnership(w.base + "/record")
	must(w, err)
}

func (w *world) host(script string) { w.Helper(); shell(w, w.top, commitFunction+script) }

func place(path string) change.Place {
	var st unix.Stat_t
	if unix.Lstat(path, &st) != nil {
		return change.Place{Path: path}
	}
	return change.Place{Path: path, Stat: &st}
}

func (w *world) touch(op change.Op, at, from string) error {
	c := change.Change{Op: op, At: place(filepath.Join(w.key, at))}
	if from != "" {
		c.From = place(filepath.Join(w.key, from))
	}
	return w.Touch(w.key, folder(w.key), folder(w.key), &c)
}

// command runs a script on a copy, and then brings its objects over as git
// would through the gate.
func (w *world) command(script string) {
	w.Helper()
	must(w, w.touch(change.Create, "index.lock", ""))
	shell(w, w.base, commitFunction+"rm -rf copy; cp -a r copy; cd copy;"+script)
	must(w, fs.WalkDir(os.DirFS(w.base+"/copy/.git"), "objects", func(name string, d fs.DirEntry, _ error) error {
		if d.IsDir() {
			return os.MkdirAll(w.key+"/"+name, 0o755)
		} else if place(w.key+"/"+name).Stat != nil {
			return nil
		}
		must(w, os.WriteFile(w.key+"/objects/tmp", read(w, w.base+"/copy/.git/"+name), 0o644))
		return errors.Join(w.touch(change.Rename, name, "objects/tmp"), os.Rename(w.key+"/objects/tmp", w.key+"/"+name))
	}))
	shell(w, w.base, "rm -rf r/* r/.git/*; cp -a copy/. r")
}

// holds requires that d/f has had these versions of the user's, and no others.
func (w *world) holds(want ...string) {
	w.Helper()
	v := w.Versions(w.key, folder(w.key), folder(w.key), "d/f")
	for _, content := range []string{"u1", "u2", "u3", "u4", "c1", "c2", "c3"} {
		if v.Holds([]byte(content+"\n")) != slices.Contains(want, content) || v.Any() != (len(want) > 0) {
			w.Errorf("wrong about %s, where the user's are %v", content, want)
		}
	}
}

func TestOwnershipLasts(t *testing.T) {
	for name, c := range map[string]struct{ options, pack string }{
		"loose":       {"", "true"},
		"packed":      {"", "git gc -q --aggressive"},
		"old formats": {"", "git -c repack.useDeltaBaseOffset=false -c pack.indexVersion=1 gc -q"},
		"new formats": {"--object-format=sha256 --ref-format=reftable", "git repack -qd --write-midx"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, c.options)
			w.host("mkdir d; for i in $(seq 30); do echo $i >d/$i; done; save u1; git checkout -qb side; save u2; git checkout -q main;" + c.pack)
			w.holds("u1", "u2")
			w.command("save c1; git branch -qD side;" + c.pack)
			w.holds("u1", "u2")
			w.host("git commit -qm 'on top' --allow-empty; git commit -qm again --allow-empty; save u3")
			w.command("git checkout -q --detach; save c2; git rev-parse HEAD >dangling; git checkout -q main;" + c.pack)
			w.restart()
			w.host("git gc -q; git merge -q $(cat dangling); git gc -q")
			w.holds("u1", "u2", "u3")
			w.command("echo c3 >d/f; git add d;" + c.pack)
			must(t, w.Rest())
			w.host("git commit -qm 'what a command staged'; save u4")
			w.restart()
			w.holds("u1", "u2", "u3", "u4")
			shell(t, w.base, "mv r moved")
			w.key = w.base + "/moved/.git"
			w.restart()
			w.holds("u1", "u2", "u3", "u4")
		})
	}
}

func TestUsersContentUnderAnotherNameDoesNotCount(t *testing.T) {
	w := newWorld(t, "")
	w.host("echo c1 >sample; git add sample; save u1")
	w.command("save c1")
	w.host("git commit -qm 'on top' --allow-empty")
	w.holds("u1")
}

func TestLacksAndKinds(t *testing.T) {
	w := newWorld(t, "")
	versions := func(name string) Versions { return w.Versions(w.key, folder(w.key), folder(w.key), name) }
	w.host("ln -s text link; git add link; save u1")
	w.command("git rm -q d/f; git commit -qm gone")
	w.host("git commit -qm 'on top' --allow-empty")
	if versions("d/f").Lacks() || !versions("d/other").Lacks() || !versions("d").Any() || versions("link").Any() || versions("link").Holds([]byte("text")) {
		t.Error("wrong about what the first commit has")
	}
	w.host("save u2; git rm -q d/f; git commit -qm gone")
	if !versions("d/f").Lacks() {
		t.Error("the user's removal does not count")
	}
}

func TestRepositoryThatACommandMadeHasNone(t *testing.T) {
	for _, disown := range []func(*world) error{
		func(w *world) error { return w.Disown(w.key) },
		func(w *world) error { return w.touch(change.Mkdir, ".", "") },
	} {
		w := newWorld(t, "")
		w.host("save u1")
		w.holds("u1")
		must(t, disown(w))
		w.holds()
		must(t, w.touch(change.Symlink, "objects/pack", ""))
		w.restart()
		w.holds()
	}
}

func TestForgedObjectDoesNotCount(t *testing.T) {
	w := newWorld(t, "")
	w.host("save u1")
	w.command(`at() { git rev-parse "$1" | sed 's|..|.git/objects/&/|'; }; save c1; cp -f "$(at HEAD:d)" "$(at HEAD~:d)"`)
	if w.Versions(w.key, folder(w.key), folder(w.key), "d/f").Holds([]byte("c1\n")) {
		t.Error("a tree stored under another's hash was believed")
	}
}

func TestObjectsCannotArriveUnseen(t *testing.T) {
	w := newWorld(t, "")
	w.host("save u1; git gc -q; cd .git; for f in outside objects/one objects/two; do cat objects/pack/*.idx >$f; done; ln objects/two second; echo x >objects/junk")
	const index = "objects/pack/new.idx"
	for _, c := range []struct {
		op       change.Op
		at, from string
	}{
		{change.Create, index, ""}, {change.Create, "objects/Pack/NEW.IDX", ""}, {change.Create, "objects/pack/multi-pack-index", ""},
		{change.Rename, index, "outside"}, {change.Rename, index, "objects/two"}, {change.Rename, index, "objects/junk"},
		{change.Write, "objects/two", ""}, {change.Symlink, "objects/ab", ""}, {change.Rename, "objects/ab", "refs"}, {change.Rename, "away", "objects"},
		{change.Exchange, "outside", "objects/one"}, {change.Rename, "away", "objects/two"}, {change.Create, "objects/info/alternates", ""},
	} {
		if w.touch(c.op, c.at, c.from) == nil {
			t.Errorf("%v is allowed", c)
		}
	}
	if err := w.touch(change.Link, "../clone", "objects/one"); !errors.Is(err, unix.EXDEV) {
		t.Errorf("a link out of the store: %v", err)
	}
	held, err := os.OpenFile(w.key+"/objects/one", os.O_WRONLY, 0)
	must(t, err)
	if w.touch(change.Link, index, "objects/one") == nil {
		t.Error("an index that can still be written is allowed")
	}
	held.Close()
	must(t, w.touch(change.Link, index, "objects/one"))
}

func TestDamagedRecordIsAnError(t *testing.T) {
	w := newWorld(t, "")
	w.host("save u1")
	w.command("save c1")
	whole, other := read(t, w.base+"/record"), w.base+"/other"
	for at := range whole {
		must(t, os.WriteFile(other, slices.Concat(whole[:at], []byte{^whole[at]}, whole[at+1:]), 0o600))
		if _, err := OpenOwnership(other); err == nil || !strings.Contains(err.Error(), "remove it") {
			t.Fatalf("byte %d is damaged: %v", at, err)
		}
	}
	if _, err := OpenOwnership(w.base); err == nil {
		t.Error("a record that cannot be read is no error")
	}
	// A kill in the middle of a write.
	must(t, os.WriteFile(w.base+"/record", slices.Concat(whole, whole[len(logbookHeader):][:20]), 0o600))
	w.restart()
	w.command("save c2")
	w.restart()
	w.holds("u1")
}

func FuzzOwnership(f *testing.F) {
	f.Add(byte(recordRoots), []byte("\x02ab"))
	f.Add(byte(recordBrought), []byte("12345678"))
	f.Fuzz(func(t *testing.T, kind byte, data []byte) {
		o, _ := OpenOwnership("")
		o.apply(recordRoots, "/none", nil)
		o.apply(kind, "/none", data)
		if o.Versions("/none", folder("/none"), folder("/none"), "f").Any() {
			t.Error("a repository that is not there has a version")
		}
	})
}
