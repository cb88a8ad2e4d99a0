package gitdir

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const fillCheckout = `mkdir in out; for i in $(seq 150); do echo $i >in/$i; echo $i >out/$i; done; echo z >z; ln -s z link; git add .; git commit -qm a;`

func TestEntriesAgreeWithGit(t *testing.T) {
	const edit = `git rm -q in/7* in/1?? z; echo new >in/9; echo n >in/new; git add in;`
	for _, format := range []string{"sha1", "sha256"} {
		base := t.TempDir()
		shell(t, base, "git init -q --object-format="+format+" r; cd r;"+fillCheckout)
		for name, script := range map[string]string{
			"plain":     "",
			"version 3": "echo n >n; git add -N n; git update-index --skip-worktree z",
			"version 4": "git -c index.threads=4 -c index.recordOffsetTable=true update-index --index-version 4 --untracked-cache",
			"skip hash": "git config index.skipHash true;" + edit,
			"split":     "git config splitIndex.maxPercentChange 100; git update-index --split-index;" + edit,
			"split 4":   "git config feature.manyFiles true; git config splitIndex.maxPercentChange 100; git update-index --index-version 4 --split-index;" + edit,
			"sparse":    "git sparse-checkout set --sparse-index in",
			"long name": "git update-index --add --cacheinfo 100644,$(git rev-parse :z)," + strings.Repeat("d/", 2500) + "f",
			"conflict":  "git checkout -qb b; echo b >z; git commit -qam b; git checkout -q main; echo c >z; git commit -qam c; git merge b || true",
			"empty":     "git read-tree --empty",
		} {
			t.Run(format+" "+name, func(t *testing.T) {
				t.Parallel()
				dir := t.TempDir()
				shell(t, dir, "cp -a "+base+"/r/. .; git status -s;"+script)
				got := ""
				must(t, Entries(read(t, dir+"/.git/index"), folder(dir+"/.git"), func(e Entry) {
					got += fmt.Sprintf("%06o %s %d\t%s\n", e.Mode, e.ID, e.Stage, e.Name)
				}))
				if want := shell(t, dir, "git ls-files --stage --sparse"); got != want {
					t.Errorf("got\n%s\nwant\n%s", got, want)
				}
			})
		}
	}
}

func TestStagedAndGist(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, "git init -q --object-format=sha256 r; cd r;"+fillCheckout+"git worktree add -q ../w; cd ../w; echo w >z; git add z; : >n; git add -N n")
	own := folder(dir + "/r/.git/worktrees/w")
	blobs, err := Staged(own, folder(dir+"/r/.git"), func(name []byte) bool { return len(name) == 1 || string(name) == "link" })
	if err != nil || len(blobs) != 1 || !blobs["z"].IsBlob([]byte("w\n")) || blobs["z"].IsBlob([]byte("z\n")) {
		t.Errorf("got %v, %v", blobs, err)
	}
	gist := func(script string) [32]byte {
		shell(t, dir+"/w", script)
		sum, err := Gist(read(t, string(own)+"/index"), own)
		must(t, err)
		return sum
	}
	before := gist("")
	if gist("touch -d 2001-01-01 z; git status -s; git update-index --index-version 4 --split-index") != before {
		t.Error("the gist follows stat data or the format")
	}
	if gist("git update-index --skip-worktree z") == before {
		t.Error("the gist misses a flag")
	}
}

func FuzzIndex(f *testing.F) {
	dir := f.TempDir()
	shell(f, dir, "git init -q; echo a >a; echo b >b; git add .")
	for _, script := range []string{"", "git update-index --index-version 4", "git -c splitIndex.maxPercentChange=100 update-index --split-index --force-remove a"} {
		shell(f, dir, script)
		f.Add(read(f, dir+"/.git/index"))
	}
	f.Fuzz(func(t *testing.T, index []byte) {
		calls := 0
		if err := Entries(index, folder(dir+"/.git"), func(Entry) { calls++ }); err != nil && calls > 0 {
			t.Errorf("%d entries came before %v", calls, err)
		}
	})
}

func TestRefsAgreeWithGit(t *testing.T) {
	for _, options := range []string{"--ref-format=files", "--ref-format=files --object-format=sha256", "--ref-format=reftable", "--ref-format=reftable --object-format=sha256"} {
		dir := t.TempDir()
		shell(t, dir, "git init -q "+options+` r; cd r; git commit -qm a --allow-empty; git tag -am t t; git branch gone; git branch moved
			seq 900 | sed 's|.*|create refs/heads/many/& HEAD|' | git update-ref --stdin; git pack-refs --all
			git commit -qm b --allow-empty; git branch -qD gone; git branch -f moved; git symbolic-ref refs/remotes/o/HEAD refs/heads/moved
			git update-ref refs/bisect/main HEAD; git worktree add -q ../w; git -C ../w update-ref refs/worktree/mine HEAD~`)
		for checkout, own := range map[string]string{"/r": "/r/.git", "/w": "/r/.git/worktrees/w"} {
			refs, err := Refs(folder(dir+own), folder(dir+"/r/.git"))
			must(t, err)
			want := shell(t, dir+checkout, `echo HEAD $(git symbolic-ref HEAD)
				git for-each-ref --format='%(refname) %(if)%(symref)%(then)%(symref)%(else)%(objectname)%(end)'`)
			for line := range strings.Lines(want) {
				name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
				if refs[name].Target+refs[name].ID.String() != value {
					t.Errorf("%s, %s: %s is %v, want %s", options, checkout, name, refs[name], value)
				}
				delete(refs, name)
			}
			if len(refs) > 0 {
				t.Errorf("%s, %s: git lacks %v", options, checkout, refs)
			}
		}
	}
}

func FuzzReftable(f *testing.F) {
	dir := f.TempDir()
	shell(f, dir, "git init -q --ref-format=reftable; git commit -qm a --allow-empty; git tag -am t t; git pack-refs")
	f.Add(read(f, dir+"/.git/reftable/*.ref"))
	f.Fuzz(func(t *testing.T, table []byte) {
		refs, room := map[string]Ref{}, 1<<20
		_ = readReftable(table, refs, &room)
		for name, ref := range refs {
			if (ref.ID == "") == (ref.Target == "") {
				t.Errorf("%q is %v", name, ref)
			}
		}
	})
}

func FuzzPack(f *testing.F) {
	dir := f.TempDir()
	shell(f, dir, "git init -q; for i in 1 2 3; do seq 200$i >f; git add f; git commit -qm $i; done; git gc -q; git multi-pack-index write")
	f.Add(read(f, dir+"/.git/objects/pack/*.idx"), read(f, dir+"/.git/objects/pack/*.pack"))
	f.Add(read(f, dir+"/.git/objects/pack/multi-pack-index"), []byte{})
	shell(f, dir, "mkdir -p objects/pack")
	f.Fuzz(func(t *testing.T, index, data []byte) {
		must(t, os.WriteFile(dir+"/objects/pack/p.idx", index, 0o644))
		must(t, os.WriteFile(dir+"/objects/pack/p.pack", data, 0o644))
		_, _ = newObjects(folder(dir), "objects/pack/p.idx", openMultiPackIndex)
		store := openObjects(folder(dir))
		defer store.close()
		for _, p := range store.packs {
			_ = p.each(func(id []byte) {
				if got := store.read(ID(id)); got.kind != "" && hashObject(got.kind, got.content, len(id)) != ID(id) {
					t.Errorf("%x is not what it says", id)
				}
			})
		}
	})
}
