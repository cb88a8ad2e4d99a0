package debian

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"realm/cmd/realmctl/internal/unpack"
	"realm/internal/packages"
	"realm/spec"
)

func TestReadPlan(t *testing.T) {
	chosen, conflicts, err := readPlan(`Reading package lists...
Remv jaq [1.0]
Inst libc6 [2.36-9] (2.36-9+deb12u4 Debian:12.5/stable, Debian-Security:12/stable-security [amd64]) [libc-bin:amd64 ]
Inst libstdc++6:i386 (1:12~rc1 localhost [i386])
Conf libc6 (2.36-9+deb12u4 Debian:12.5/stable [amd64])
`)
	want := []archive{
		{packages.Package{Name: "libc6", Version: "2.36-9+deb12u4", Replaces: "2.36-9"}, "libc6_2.36-9+deb12u4_amd64.deb"},
		{packages.Package{Name: "libstdc++6:i386", Version: "1:12~rc1"}, "libstdc++6_1%3a12~rc1_i386.deb"},
	}
	if err != nil || !reflect.DeepEqual(chosen, want) || !reflect.DeepEqual(conflicts, []string{"jaq"}) {
		t.Errorf("got %+v, %v, %v", chosen, conflicts, err)
	}
	if _, _, err := readPlan("Inst x (1/../../y local [all])\n"); err == nil {
		t.Error("a version that is a path was taken")
	}
}

func TestReadAlternatives(t *testing.T) {
	got := readAlternatives(`#!/bin/sh
# update-alternatives --install /usr/bin/no no /usr/bin/comment 1
update-alternatives --install /usr/bin/$name $name /usr/bin/variable 1
if true; then update-alternatives --quiet --install "/usr/bin/awk" awk /usr/bin/gawk 10 \
	--slave /usr/bin/nawk nawk /usr/bin/gawk; fi
update-alternatives --install /usr/bin/short short
`, nil)
	if want := []alternative{{"/usr/bin/awk", "/usr/bin/gawk", 10, nil}, {"/usr/bin/nawk", "/usr/bin/gawk", 10, nil}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testLayer lies over a system whose /lib is a link to usr/lib.
func testLayer(t *testing.T, limits unpack.Limits) *layer {
	system := t.TempDir()
	must(t, os.MkdirAll(system+"/usr/lib", 0o755))
	must(t, os.Symlink("usr/lib", system+"/lib"))
	l, err := openLayer(t.TempDir(), system, limits)
	must(t, err)
	t.Cleanup(l.tree.Close)
	return l
}

// extractAll gives each regular file its Linkname as content.
func extractAll(t *testing.T, l *layer, headers ...tar.Header) (p packages.Package, err error) {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, h := range headers {
		content := ""
		if h.Typeflag == 0 && h.Size == 0 {
			content, h.Size, h.Linkname = h.Linkname, int64(len(h.Linkname)), ""
		}
		must(t, w.WriteHeader(&h))
		_, _ = w.Write([]byte(content))
	}
	_ = w.Close()
	err = l.extract(&packed, &p)
	return p, err
}

func TestLayerKeepsToItsFolder(t *testing.T) {
	l, outside := testLayer(t, limits), t.TempDir()
	must(t, os.WriteFile(outside+"/canary", []byte("safe"), 0o644))
	p, err := extractAll(t, l,
		tar.Header{Name: "./lib/a", Linkname: "first"},
		tar.Header{Typeflag: tar.TypeLink, Name: "./lib/b", Linkname: "./lib/a"},
		tar.Header{Name: "./lib/a", Linkname: "second"},
		tar.Header{Typeflag: tar.TypeSymlink, Name: "./usr/lib", Linkname: outside},
		tar.Header{Typeflag: tar.TypeSymlink, Name: "./usr/up", Linkname: "../../../../../../.." + outside},
		tar.Header{Name: "./usr/up/canary", Linkname: "broken"},
		tar.Header{Typeflag: tar.TypeSymlink, Name: "./usr/file", Linkname: outside + "/canary"},
		tar.Header{Name: "./usr/file", Linkname: "own"},
		tar.Header{Name: "./usr/.wh.file", Linkname: "no whiteout"},
		tar.Header{Typeflag: tar.TypeSymlink, Name: "./usr/via", Linkname: "/lib"},
		tar.Header{Name: "./usr/via/c", Linkname: "merged"},
		tar.Header{Typeflag: tar.TypeFifo, Name: "./usr/fifo"},
		tar.Header{Name: "./etc/ld.so.conf.d/x.conf", Linkname: "# comment\n/opt/x\n"},
		tar.Header{Name: "./opt/x/libx.so.1"},
	)
	must(t, err)
	for path, want := range map[string]string{"usr/lib/a": "second", "usr/lib/b": "first", "usr/file": "own", "usr/.wh.file": "no whiteout", "usr/lib/c": "merged"} {
		if got, _ := os.ReadFile(filepath.Join(l.dir, path)); string(got) != want {
			t.Errorf("%s holds %q", path, got)
		}
	}
	if got, _ := os.ReadFile(filepath.Join(outside, "canary")); string(got) != "safe" || len(p.LeftOut) != 3 {
		t.Errorf("the canary says %q, and left out are %q", got, p.LeftOut)
	}
	l.linkLibraries()
	if target, _ := os.Readlink(l.dir + "/usr/lib/libx.so.1"); target != "/opt/x/libx.so.1" {
		t.Errorf("the library's link leads to %q", target)
	}
}

func TestLayerRefusesPastItsLimits(t *testing.T) {
	for _, h := range []tar.Header{{Name: "./usr/huge", Size: 101}, {Name: "./left-out", Size: 101}, {Name: "./usr/a/b/c/d"}} {
		if _, err := extractAll(t, testLayer(t, unpack.Limits{Bytes: 100, Entries: 3}), h); spec.CodeOf(unpackFailure("p", err)) != spec.LimitExceeded {
			t.Errorf("%s: %v", h.Name, err)
		}
	}
}
