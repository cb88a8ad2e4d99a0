package agent

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// bind mounts in a namespace of the test's thread, which ends with the test.
func bind(w world, source, target string) {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		w.t.Skip("cannot mount:", err)
	}
	w.must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	w.must(os.WriteFile(target, nil, 0o600))
	w.must(unix.Mount(source, target, "", unix.MS_BIND, ""))
	w.t.Cleanup(func() { w.must(unix.Unmount(target, unix.MNT_DETACH)) })
}

func TestNewTokensReachEveryNameOfTheLoginFile(t *testing.T) {
	for name, join := range map[string]func(w world, source, target string){
		"hard link":  func(w world, source, target string) { w.must(os.Link(source, target)) },
		"bind mount": bind,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, map[string]string{"other.json": `{"r":"` + strings.Repeat("old", 20) + `"}`})
			join(w, w.home+"/other.json", w.home+"/login.json")
			next, err := reserve(w.home + "/login.json")
			w.must(err)
			w.must(next.write(document{"r": "new"}))
			next.close()
			for _, rel := range []string{"login.json", "other.json"} {
				if got := read(w.home, rel); got != "{\n  \"r\": \"new\"\n}" {
					t.Errorf("%s holds %q", rel, got)
				}
			}
		})
	}
}
