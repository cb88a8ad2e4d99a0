package hostfs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"realm/spec"
)

var linkedTree = []string{
	"f=top", "d/f=deep", "d/e/", ".env=secret", "key.pem=PRIVATE KEY", "ca.pem=CERTIFICATE",
	"rel -> d/f", "abs -> $WS/d/f", "d/abs -> $WS//./f", "d/up -> ../f", "dir -> d/e", "self -> .", "innocent -> .env",
	"out -> ../ws-other", "absout -> $OUT", "slash -> /", "dangling -> nowhere", "loop -> loop",
}

func TestReadResolves(t *testing.T) {
	f := newFixture(t, linkedTree...)
	for path, want := range map[string]string{
		"f": "top", "./d//f": "deep", "$WS/d/f": "deep", "d/../f": "top", "rel": "deep", "abs": "deep", "d/abs": "top",
		"d/up": "top", "self/self/f": "top", "ca.pem": "CERTIFICATE",
		// ".." climbs from where the link led, not from its name.
		"dir/../f": "deep",
	} {
		if got, err := f.read(path); got != want || err != nil {
			t.Errorf("read(%q) = %q, %v, want %q", path, got, err, want)
		}
	}
	for want, paths := range map[spec.Code][]string{
		spec.NotFound:             {"no", "no/such/f", "dangling", "f/below", "f/", "no/../f"},
		spec.WrongFileType:        {"d", ".", "$WS", "dir"},
		spec.CredentialPathDenied: {".env", "innocent", "d/../.env", "key.pem", ".ssh/absent"},
		spec.PathEscape:           {"loop", "..", "no/../../ws-other/f"},
		spec.SchemaInvalid:        {"f\x00"},
		spec.LimitExceeded:        {strings.Repeat("n", 256), strings.Repeat("d/", 2048)},
	} {
		for _, path := range paths {
			if _, err := f.read(path); spec.CodeOf(err) != want {
				t.Errorf("read(%.40q): %v, want %s", path, err, want)
			}
		}
	}
}

func TestEveryOperationRefusesAnEscape(t *testing.T) {
	f := newFixture(t, linkedTree...)
	for _, path := range []string{"../ws-other/f", "$OUT/f", "$WS/../ws-other/f", "d/../../ws-other/f", "out/f", "absout/f", "slash$OUT/f", "self/../ws-other/f"} {
		unconfined := f.expand(path)
		if !filepath.IsAbs(unconfined) {
			unconfined = f.root + "/" + unconfined
		}
		if got, _ := os.ReadFile(unconfined); string(got) != canary {
			t.Fatalf("%q does not reach the canary even unconfined", path)
		}
		_, err := f.read(path)
		f.wantCode(err, spec.PathEscape)
		f.wantCode(f.write(path, "x", WriteOptions{}), spec.PathEscape)
		_, err = f.remove(path, true)
		f.wantCode(err, spec.PathEscape)
	}
	for _, rel := range []string{"out/f", "out/new/f", "dir/f", "../ws-other/f", f.outside, "d/../f", ""} {
		_, err := f.At(rel)
		f.wantCode(err, spec.PathEscape)
	}
	f.wantCanary()
}

func TestFortyHops(t *testing.T) {
	f := newFixture(t, "l0=end")
	for i := range maxHops + 1 {
		f.plant(fmt.Sprintf("l%d -> l%d", i+1, i))
	}
	if got, err := f.read("l40"); got != "end" {
		t.Errorf("40 hops: %v", err)
	}
	_, err := f.read("l41")
	f.wantCode(err, spec.PathEscape)
}

func TestSpecialFilesAreRefusedWithoutBlocking(t *testing.T) {
	f := newFixture(t)
	for name, kind := range map[string]uint32{"fifo": unix.S_IFIFO, "socket": unix.S_IFSOCK, "fifo.pem": unix.S_IFIFO} {
		f.must(unix.Mknod(f.root+"/"+name, kind|0o644, 0))
		_, err := f.read(name)
		f.wantCode(err, spec.WrongFileType)
		f.wantCode(f.write(name, "x", WriteOptions{}), spec.WrongFileType)
	}
	dev, err := Bind("/dev")
	f.must(err)
	defer dev.Close()
	_, err = (&fixture{Workspace: dev, t: t}).read("zero")
	f.wantCode(err, spec.WrongFileType)
}

func TestThePinOutlastsItsPath(t *testing.T) {
	f := newFixture(t, "f=mine")
	f.must(os.Rename(f.root, f.root+"-moved"))
	f.must(os.Symlink(f.outside, f.root))
	for _, path := range []string{"f", "$WS/f"} {
		if got, err := f.read(path); got != "mine" {
			t.Errorf("read(%q) = %q, %v", path, got, err)
		}
	}
}

// FuzzFind holds the resolver to the kernel's own answer, for any path and any
// one link.
func FuzzFind(fz *testing.F) {
	for _, path := range []string{"f", "x", "x/f", "dir/../f", "$WS/x/../f", "out/f", "loop/f", "no/../..", "d/e/../../abs/", "\xff/.//"} {
		for _, target := range []string{"d", "..", "$WS", "$WS/..", "$OUT", "x/x"} {
			fz.Add(path, target)
		}
	}
	f := newFixture(fz, linkedTree...)
	fz.Fuzz(func(t *testing.T, path, target string) {
		_ = os.Remove(f.root + "/x")
		_ = os.Symlink(f.expand(target), f.root+"/x")
		path = f.expand(path)
		p, err := f.Find(path)
		if spec.CodeOf(err) == spec.Internal {
			t.Fatalf("unclassed: %v", err)
		} else if err != nil {
			return
		}
		defer p.Close()
		if !filepath.IsLocal(p.Path) {
			t.Fatalf("resolved to %q", p.Path)
		}
		if !filepath.IsAbs(path) {
			path = f.root + "/" + path
		}
		var kernel, named unix.Stat_t
		err = unix.Stat(path, &kernel)
		if err == unix.ENAMETOOLONG { //nolint:errorlint // A bare errno. The root's own length was added.
			return
		}
		if (err == nil) != (p.Stat != nil) {
			t.Fatalf("found %+v, but the kernel says %v", p.Stat, err)
		}
		if p.Stat != nil && (unix.Lstat(f.root+"/"+p.Path, &named) != nil || kernel.Ino != p.Stat.Ino || named.Ino != p.Stat.Ino) {
			t.Fatalf("found %q, which is not what the kernel finds", p.Path)
		}
	})
}
