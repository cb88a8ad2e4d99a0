package rename

import (
	"errors"
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// refuseFlags makes this thread's renameat2 answer as NFS does. The thread ends with the test.
func refuseFlags(t *testing.T) {
	runtime.LockOSThread()
	const load, equal = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ
	code := []unix.SockFilter{
		{Code: load}, {Code: equal, K: unix.SYS_RENAMEAT2, Jf: 3}, {Code: load, K: 16 + 8*4}, {Code: equal, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)}, {Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	if err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program)), 0, 0)); err != nil {
		t.Fatal(err)
	}
}

func TestNoReplaceWhereFlagsAreRefused(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(dir+"/a", []byte("a"), 0o600), os.WriteFile(dir+"/taken", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	refuseFlags(t)
	if err := unix.Renameat2(unix.AT_FDCWD, dir+"/a", unix.AT_FDCWD, dir+"/b", unix.RENAME_NOREPLACE); !errors.Is(err, unix.EINVAL) {
		t.Fatalf("the flag was not refused: %v", err)
	}
	if err := NoReplace(unix.AT_FDCWD, dir+"/a", unix.AT_FDCWD, dir+"/taken"); !errors.Is(err, unix.EEXIST) {
		t.Errorf("onto a name that is taken: %v", err)
	}
	err := NoReplace(unix.AT_FDCWD, dir+"/a", unix.AT_FDCWD, dir+"/b")
	if text, _ := os.ReadFile(dir + "/b"); err != nil || string(text) != "a" {
		t.Errorf("moved %q, %v", text, err)
	}
}
