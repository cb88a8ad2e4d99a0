package fork

import (
	"cmp"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"realm/hostfs/checkpoint"
)

// This file moves content between descriptors. Most files are small, and for
// those an os.File would cost several system calls more than the copy itself.

// smallBytes is the largest file that is copied through memory.
const smallBytes = 256 << 10

// copyContent fills the empty file target with size bytes of source.
func copyContent(target, source int, size int64) error {
	if size <= smallBytes {
		data, err := readAll(source, size)
		return cmp.Or(err, writeAt(target, data, 0))
	}
	var files [2]*os.File
	for i, fd := range []int{target, source} {
		// An os.File closes its descriptor, so it gets one of its own.
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		files[i] = os.NewFile(uintptr(own), "")
		defer files[i].Close()
	}
	return checkpoint.CopySparse(files[0], files[1], size)
}

// setTimes is futimens, which package unix has only by way of /proc.
func setTimes(fd int, accessed, modified unix.Timespec) error {
	times := [2]unix.Timespec{accessed, modified}
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func readAll(fd int, size int64) ([]byte, error) {
	data := make([]byte, size)
	for done := 0; done < len(data); {
		n, err := unix.Pread(fd, data[done:], int64(done))
		if n <= 0 {
			return data[:done], err
		}
		done += n
	}
	return data, nil
}

func writeAt(fd int, data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := unix.Pwrite(fd, data, offset)
		if err != nil {
			return err
		} else if n == 0 {
			return io.ErrShortWrite
		}
		data, offset = data[n:], offset+int64(n)
	}
	return nil
}
