package hostfs

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"realm/spec"
)

// TestAgreesWithOSRoot grows the same tree twice, and changes one through
// hostfs and the other through os.Root. That refuses absolute links, so its
// tree has the relative link that means the same.
func TestAgreesWithOSRoot(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true", "rapid.checks": strconv.Itoa(rounds(150, 5000))} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	name := rapid.SampledFrom([]string{"a", "b", "c"})
	join := func(segments []string) string { return strings.Join(segments, "/") }
	plain := rapid.Map(rapid.SliceOfN(name, 1, 3), join)
	anyPath := rapid.Map(rapid.SliceOfN(rapid.OneOf(name, name, name, rapid.SampledFrom([]string{"..", ".", "../ws-other", "f"})), 1, 4), join)
	seen := map[string]int{}

	rapid.Check(t, func(rt *rapid.T) {
		ours, theirs := newFixture(t), newFixture(t)
		root, err := os.OpenRoot(theirs.root)
		theirs.must(err)
		defer func() {
			root.Close()
			ours.Close()
			theirs.Close()
		}()
		for i := range rapid.IntRange(1, 12).Draw(rt, "size") {
			at, target := plain.Draw(rt, "at"), anyPath.Draw(rt, "target")
			p, err := ours.At(at)
			if err != nil {
				continue
			}
			taken := p.Stat != nil || p.makeParents() != nil
			if p.Close(); taken {
				continue
			}
			items := [][2]string{
				{at + "/", at + "/"},
				{at + "=" + strconv.Itoa(i), at + "=" + strconv.Itoa(i)},
				{at + " -> " + target, at + " -> " + target},
				{at + " -> $WS/" + target, at + " -> " + strings.Repeat("../", strings.Count(at, "/")) + target},
			}[rapid.IntRange(0, 3).Draw(rt, "kind")]
			ours.plant(items[0])
			theirs.plant(items[1])
		}
		for range 20 {
			path, op := anyPath.Draw(rt, "path"), rapid.SampledFrom([]string{"read", "read", "write", "remove"}).Draw(rt, "op")
			got, want := compareWithRoot(rt, ours, root, op, path)
			if (got == nil) != (want == nil) {
				rt.Fatalf("%s %q: %v, but os.Root: %v", op, path, got, want)
			}
			if want != nil && strings.Contains(want.Error(), "escapes") && spec.CodeOf(got) != spec.PathEscape {
				rt.Fatalf("%s %q: %v, but os.Root: %v", op, path, got, want)
			}
			seen[op+" "+string(spec.CodeOf(got))]++
		}
		if got, want := withoutTargets(ours), withoutTargets(theirs); got != want {
			rt.Fatalf("the tree is %q, but os.Root's is %q", got, want)
		}
		ours.wantCanary()
	})
	for _, outcome := range []string{"read ", "write ", "remove ", "read PATH_ESCAPE", "write PATH_ESCAPE", "read NOT_FOUND"} {
		if seen[outcome] == 0 && !t.Failed() {
			t.Errorf("no case ended in %q: %v", outcome, seen)
		}
	}
}

// compareWithRoot leaves out the two ways in which a write differs by design:
// it makes parents, and refuses a link as the last segment.
func compareWithRoot(rt *rapid.T, ours *fixture, root *os.Root, op, path string) (got, want error) {
	info, lstatErr := root.Lstat(path)
	_, parentErr := root.Stat(path[:strings.LastIndex(path, "/")+1] + ".")
	last := filepath.Base(path)
	switch {
	case op == "write" && last != "." && !os.IsNotExist(parentErr) && (lstatErr != nil || info.Mode()&os.ModeSymlink == 0):
		return ours.write(path, path, WriteOptions{}), root.WriteFile(path, []byte(path), 0o644)
	case op == "remove" && last != "." && last != ".." && !os.IsNotExist(lstatErr):
		removed, err := ours.remove(path, false)
		if err == nil && removed == 0 {
			err = os.ErrNotExist
		}
		return err, root.Remove(path)
	}
	content, got := ours.read(path)
	expected, want := root.ReadFile(path)
	if content != string(expected) {
		rt.Fatalf("read %q: %q, %v, but os.Root: %q, %v", path, content, got, expected, want)
	}
	return got, want
}

func withoutTargets(f *fixture) string {
	items := strings.Split(treeOf(f.root), ", ")
	for i, item := range items {
		items[i], _, _ = strings.Cut(item, "> ")
	}
	return strings.Join(items, ", ")
}
