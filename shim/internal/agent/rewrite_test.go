package agent

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// inNamespaces reports whether this process has user and mount namespaces of its
// own, in which anyone may mount. If not, it runs the test again in such a process.
func inNamespaces(t *testing.T) bool {
	if os.Getenv("REALM_TEST_UNSHARED") != "" {
		return true
	}
	again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), "REALM_TEST_UNSHARED=1")
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if out, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

func bind(w world, source, target string) {
	w.must(os.WriteFile(target, nil, 0o600))
	w.must(unix.Mount(source, target, "", unix.MS_BIND, ""))
	w.t.Cleanup(func() { w.must(unix.Unmount(target, unix.MNT_DETACH)) })
}

func TestNewTokensReachEveryNameOfTheLoginFile(t *testing.T) {
	if !inNamespaces(t) {
		return
	}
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
