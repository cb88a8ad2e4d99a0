package unpack

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	it "realm/internal/imagetest"
)

type layer = []it.Entry

var roomy = Limits{Bytes: 1 << 20, Entries: 1000}

// unpack applies layers beside a canary, which must stay as it is, and lists the outcome.
func unpack(t *testing.T, limits Limits, layers ...[]byte) (string, error) {
	t.Helper()
	base := t.TempDir()
	if err := os.WriteFile(base+"/canary", []byte("alive"), 0o600); err != nil {
		t.Fatal(err)
	}
	tree, err := New(base+"/root", limits)
	if err != nil {
		t.Fatal(err)
	}
	defer tree.Close()
	for _, data := range layers {
		if err == nil {
			err = tree.Apply(bytes.NewReader(data))
		}
	}
	if err == nil {
		_, err = tree.Finish()
	}
	beside, _ := os.ReadDir(base)
	if content, _ := os.ReadFile(base + "/canary"); len(beside) != 2 || string(content) != "alive" {
		t.Errorf("the folder above has %v, and its canary %q", beside, content)
	}
	return list(t, base+"/root"), err
}

// list gives files as name=content, with a * if executable, links as name>target, and empty folders as name/.
func list(t *testing.T, root string) string {
	var lines []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		info, _ := entry.Info()
		switch name := path[len(root)+1:]; info.Mode() {
		case fs.ModeDir | 0o755:
			if below, _ := os.ReadDir(path); len(below) == 0 {
				lines = append(lines, name+"/")
			}
		case fs.ModeSymlink | 0o777:
			target, _ := os.Readlink(path)
			lines = append(lines, name+">"+target)
		case 0o644, 0o755:
			content, _ := os.ReadFile(path)
			lines = append(lines, fmt.Sprintf("%s%s=%s", name, strings.Repeat("*", int(info.Mode()&1)), content))
		default:
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	return strings.Join(lines, " ")
}

func tars(t *testing.T, layers []layer) (all [][]byte) {
	for _, entries := range layers {
		all = append(all, it.Tar(t, entries...))
	}
	return all
}

func TestLayersStack(t *testing.T) {
	file, dir, link, hard := it.File, it.Dir, it.Symlink, it.HardLink
	for name, c := range map[string]struct {
		layers []layer
		want   string
	}{
		"spellings":               {[]layer{{dir("./"), file("./a", "1"), file("/b", "2"), file("c//./d", "3")}}, "a=1 b=2 c/d=3"},
		"kinds replace":           {[]layer{{file("a", "1"), file("b/c", "2"), link("d", "b")}, {dir("a"), file("b", "3"), dir("d")}}, "a/ b=3 d/"},
		"folders merge":           {[]layer{{file("a/b", "1")}, {dir("a"), file("a/c", "2")}}, "a/b=1 a/c=2"},
		"whiteout":                {[]layer{{file("a/b/c", "1"), file("d", "2")}, {file("a/.wh.b", ""), file(".wh.absent", ""), file("no/.wh.d", "")}}, "a/ d=2"},
		"whiteout, then again":    {[]layer{{file("a/b", "1")}, {file("a/x", "0"), file(".wh.a", ""), file("a/c", "2")}}, "a/c=2 a/x=0"},
		"opaque before":           {[]layer{{file("a/b/c", "1")}, {file("a/.wh..wh..opq", ""), file("a/d", "2")}}, "a/d=2"},
		"opaque after":            {[]layer{{file("a/b/c", "1")}, {file("a/b/d", "2"), file("a/.wh..wh..opq", "")}}, "a/b/d=2"},
		"folder made again":       {[]layer{{file("a/b", "1")}, {file("a", "2"), dir("a"), file("a/c", "3")}}, "a/c=3"},
		"merged /usr":             {[]layer{{dir("usr/lib"), link("lib", "usr/lib")}, {file("lib/a", "1")}}, "lib>usr/lib usr/lib/a=1"},
		"hard link keeps content": {[]layer{{file("a", "1"), hard("b", "a"), hard("a", "a")}, {file("a", "2")}}, "a=2 b=1"},
		"modes":                   {[]layer{{file("a", "").WithMode(0o6700), file("b", "").WithMode(0), dir("c").WithMode(0o1000)}}, "a*= b= c/"},
		"devices":                 {[]layer{{file("a", "1")}, {it.Special("a", tar.TypeChar, ""), it.Special("b", tar.TypeBlock, ""), it.Special("c", tar.TypeFifo, "")}}, ""},

		"write through a link up":  {[]layer{{link("up", "../.."), file("up/canary", "1")}}, "canary=1 up>../.."},
		"write through a link out": {[]layer{{link("out", "/tmp")}, {file("out/a", "1")}}, "out>/tmp tmp/a=1"},
		"write onto a link":        {[]layer{{link("a", "../canary"), file("a", "1")}}, "a=1"},
		"whiteout through a link":  {[]layer{{link("up", "..")}, {file("up/.wh.canary", "")}}, "up>.."},
		"whiteout of dots":         {[]layer{{file("a/b", "1")}, {file(".wh...", ""), file("a/.wh..", ""), file("a/.wh.", "")}}, "a/b=1"},
		"hard link to a link":      {[]layer{{link("a", "../canary"), hard("b", "a")}}, "a>../canary b>../canary"},
	} {
		if got, err := unpack(t, roomy, tars(t, c.layers)...); err != nil || got != c.want {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}

func TestHostileLayersAreRefused(t *testing.T) {
	for want, entries := range map[string]layer{
		"has .. in it":               {it.File("../canary", "lost")},
		`"a": refused: its path has`: {it.HardLink("a", "../canary")},
		"no file that":               {it.Symlink("up", ".."), it.HardLink("a", "up/canary")},
		`link to "d"`:                {it.Dir("d"), it.HardLink("a", "d")},
		"loop of links":              {it.Symlink("a", "b"), it.Symlink("b", "a"), it.File("a/c", "")},
		"is not a folder":            {it.File("a", ""), it.File("a/b", "")},
		"replace the root":           {it.Symlink(".", "..")},
		"link to nothing":            {it.Symlink("a", "")},
	} {
		if _, err := unpack(t, roomy, it.Tar(t, entries...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := unpack(t, roomy, it.Tar(t, it.File("a", strings.Repeat("x", 2000)))[:1500]); err == nil {
		t.Error("a layer that ends early was taken")
	}
}

func TestLimitsSpanAllLayers(t *testing.T) {
	large, deep := it.Tar(t, it.File("a", strings.Repeat("x", 600<<10))), strings.Repeat("d/", 100)
	many := it.Tar(t, slices.Repeat(layer{it.File(".wh.a", "")}, 600)...)
	for name, layers := range map[string][][]byte{
		"bytes": {large, large}, "entries": {many, many}, "padding": {make([]byte, 600<<10), make([]byte, 600<<10)},
		"depth through a link": {it.Tar(t, it.Symlink("l", deep), it.File("l/a", "")), it.Tar(t, it.File("l/"+deep+"a", ""))},
		"time in links":        {it.Tar(t, it.Symlink("l", strings.Repeat("./", 2000))), it.Tar(t, slices.Repeat(layer{it.File("l/a", "")}, 100)...)},
		"length":               {it.Tar(t), it.Tar(t, it.File(strings.Repeat(strings.Repeat("n", 200)+"/", 16)+"a", ""))},
	} {
		if _, err := unpack(t, roomy, layers[0]); err != nil {
			t.Errorf("%s: the first layer alone: %v", name, err)
		}
		if _, err := unpack(t, roomy, layers...); !errors.Is(err, ErrLimit) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTimesAreKept(t *testing.T) {
	root := t.TempDir() + "/root"
	tree, err := New(root, roomy)
	if err != nil {
		t.Fatal(err)
	}
	defer tree.Close()
	err = tree.Apply(bytes.NewReader(it.Tar(t, it.Dir("a"), it.File("a/b", "12345"))))
	if size, finishErr := tree.Finish(); err != nil || finishErr != nil || size != 5 {
		t.Fatal(size, err, finishErr)
	}
	for _, name := range []string{"/a", "/a/b"} {
		if info, err := os.Stat(root + name); err != nil || !info.ModTime().Equal(it.Modified) {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

// FuzzLayer requires that no layer reaches the canary, or makes a file of another kind or mode.
func FuzzLayer(f *testing.F) {
	f.Add(it.Tar(f, it.Symlink("up", ".."), it.File("up/canary", "x"), it.HardLink("b", "canary"), it.File("up/.wh..wh..opq", "")))
	f.Fuzz(func(t *testing.T, data []byte) { _, _ = unpack(t, roomy, data, data) })
}
