// Package pump copies a command's output until the command exits, which may be
// long before the end of the stream: a background process can hold it open.
package pump

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	bufferBytes = 64 << 10
	// terminalBytes is above what a pseudo-terminal can hold.
	terminalBytes = 1 << 20
)

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// Finish tells Copy that the command has exited, so that all it wrote is in src.
func Finish(src *os.File) { _ = src.SetReadDeadline(time.Unix(1, 0)) }

// Copy moves src, which must not block, to dst until it ends or, after Finish,
// until what it held has been delivered. A slow dst slows the command.
func Copy(dst io.Writer, src *os.File) error { return CopyAndShow(dst, src, io.Discard) }

// CopyAndShow also writes to onlooker all but the bulk of a flood.
func CopyAndShow(dst io.Writer, src *os.File, onlooker io.Writer) error {
	raw, err := src.SyscallConn()
	if err != nil {
		return err
	}
	move := mover(dst, onlooker)
	for {
		var n int
		var moveErr error
		err := raw.Read(func(fd uintptr) bool {
			n, moveErr = move(int(fd))
			return !errors.Is(moveErr, errEmpty)
		})
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err = errors.Join(err, moveErr); err != nil || n == 0 {
			return err
		}
	}
	controlErr := raw.Control(func(fd uintptr) {
		// The bound keeps a background process that never pauses from holding the exit.
		left, sizeErr := unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0)
		if sizeErr != nil {
			left = terminalBytes
		}
		for n := 1; n > 0 && left > 0; left -= n {
			n, err = move(int(fd))
		}
	})
	if errors.Is(err, errEmpty) {
		return nil
	}
	return errors.Join(err, controlErr)
}

func floods(src int) bool {
	waiting, _ := unix.IoctlGetInt(src, unix.TIOCINQ)
	return waiting >= bufferBytes/2
}

var errEmpty = errors.New("nothing to read yet")

// mover returns a function that moves one batch from a descriptor to dst. It
// gives 0 and no error at the end of the stream.
func mover(dst, onlooker io.Writer) func(src int) (int, error) {
	pipe := -1
	if f, ok := dst.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			pipe = int(f.Fd())
		}
	}
	return func(src int) (int, error) {
		// From pipe to pipe the kernel moves pages without copying. Whatever
		// keeps it from that, a full dst included, read and write tell apart.
		if pipe >= 0 && floods(src) {
			if n, err := unix.Splice(src, nil, pipe, nil, 1<<20, unix.SPLICE_F_NONBLOCK); err == nil {
				return int(n), nil
			}
		}
		buffer := buffers.Get().(*[bufferBytes]byte)
		defer buffers.Put(buffer)
		n, err := unix.Read(src, buffer[:])
		switch {
		case errors.Is(err, unix.EAGAIN):
			return 0, errEmpty
		case errors.Is(err, unix.EIO), n == 0:
			// A terminal's master gives EIO once no process has the other side.
			return 0, nil
		case err != nil:
			return 0, err
		}
		_, _ = onlooker.Write(buffer[:n])
		if _, err := dst.Write(buffer[:n]); err != nil {
			return 0, err
		}
		return n, nil
	}
}
