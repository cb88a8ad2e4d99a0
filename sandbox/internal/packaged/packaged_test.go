package packaged

import (
	"crypto/md5" //nolint:gosec // It is what dpkg records.
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestMirrorHasOnlyWhatIsPublicAndUnchanged(t *testing.T) {
	root, cache, status := t.TempDir(), t.TempDir(), "Package: a\nConffiles:\n"
	put := func(path, text string, mode fs.FileMode) {
		t.Helper()
		_ = os.MkdirAll(filepath.Dir(root+path), 0o755)
		if err := os.WriteFile(root+path, []byte(text), mode); err != nil {
			t.Fatal(err)
		}
	}
	mirrored := func(want ...string) {
		t.Helper()
		put(database, status, 0o644)
		mirror, err := Mirror(root, cache)
		var got []string
		_ = fs.WalkDir(os.DirFS(mirror), ".", func(path string, _ fs.DirEntry, _ error) error { got = append(got, path); return nil })
		if err != nil || !slices.Equal(got[1:], want) {
			t.Fatalf("mirrored %q, %v; want %q", got[1:], err, want)
		}
	}
	for path, mode := range map[string]fs.FileMode{"rc": 0o644, "app/a.conf": 0o644, "private": 0o640, "edited": 0o644, "closed/b": 0o644} {
		put("/etc/"+path, "shipped", mode)
		status += fmt.Sprintf(" /etc/%s %x\n", path, md5.Sum([]byte("shipped"))) //nolint:gosec // As above.
	}
	put("/etc/edited", "password=hunter2", 0o644)
	put("/etc/unlisted", "shipped", 0o644)
	_ = os.Chmod(root+"/etc/closed", 0o750)
	mirrored("app", "app/a.conf", "rc")

	_ = os.RemoveAll(root + "/etc/app")
	status += "\n"
	mirrored("rc")
}
