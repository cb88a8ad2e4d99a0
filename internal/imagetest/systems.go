package imagetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Read returns a file of the host.
func Read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func output(t testing.TB, argv ...string) string {
	t.Helper()
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v (hack/setup.sh test installs what tests need)\n%s", argv[0], err, out)
	}
	return string(out)
}

// BusyBox returns a system with no C library, from Debian's busybox-static.
func BusyBox(t testing.TB) []Entry {
	t.Helper()
	entries := []Entry{Dir("bin"), Program("bin/busybox", Read(t, "/bin/busybox")), File("etc/os-release", "ID=busybox\n")}
	for _, name := range strings.Fields(output(t, "/bin/busybox", "--list")) {
		if name != "busybox" {
			entries = append(entries, HardLink("bin/"+name, "bin/busybox"))
		}
	}
	return entries
}

// Musl returns a system laid out as Alpine's, with /usr/bin/hello linked against musl.
func Musl(t testing.TB) []Entry {
	t.Helper()
	hello := filepath.Join(t.TempDir(), "hello")
	must(t, os.WriteFile(hello+".c", []byte("#include <stdio.h>\nint main(void) { puts(\"hello from musl\"); return 0; }\n"), 0o600))
	output(t, "musl-gcc", "-o", hello, hello+".c")
	loaders, _ := filepath.Glob("/lib/ld-musl-*.so.1")
	return append(BusyBox(t),
		Program(loaders[0], Read(t, loaders[0])), Program("usr/bin/hello", Read(t, hello)), Symlink("usr/bin/env", "/bin/busybox"),
		File("etc/os-release", "ID=musl\n"), Dir("opt"), Dir("root"), Dir("home"), Dir("tmp"))
}

// Glibc returns a system laid out as Debian's, with these of the host's programs
// and the libraries that they need.
func Glibc(t testing.TB, programs ...string) []Entry {
	t.Helper()
	entries := []Entry{
		Dir("usr/bin"), Dir("usr/lib"), Dir("usr/lib64"), Dir("usr/sbin"), Dir("opt"), Dir("srv"), Dir("mnt"), Dir("media"), Dir("boot"), Dir("home"),
		Symlink("bin", "usr/bin"), Symlink("sbin", "usr/sbin"), Symlink("lib", "usr/lib"), Symlink("lib64", "usr/lib64"),
		File("usr/lib/os-release", "ID=glibc\n"), Symlink("etc/os-release", "../usr/lib/os-release"), File("root/.profile", "\n"),
	}
	var libraries []string
	for _, name := range programs {
		path := "/usr/bin/" + name
		entries = append(entries, Program(path, Read(t, path)))
		libraries = append(libraries, regexp.MustCompile(`/\S+`).FindAllString(output(t, "ldd", path), -1)...)
	}
	// Every glibc has these, though few programs still name them.
	for _, name := range []string{"libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"} {
		libc := libraries[slices.IndexFunc(libraries, func(path string) bool { return filepath.Base(path) == "libc.so.6" })]
		libraries = append(libraries, filepath.Join(filepath.Dir(libc), name))
	}
	slices.Sort(libraries)
	for _, path := range slices.Compact(libraries) {
		entries = append(entries, Program(path, Read(t, path)))
	}
	return entries
}
