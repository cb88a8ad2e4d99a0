package wire

import (
	"encoding/binary"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// FuzzReceive plays a supervisor that sends any bytes, with a descriptor. The
// shim must get bounded frames and then an error, and keep no descriptor.
func FuzzReceive(f *testing.F) {
	frame := func(body string) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	}
	f.Add(frame(`{"id":1,"exited":true,"value":256}`))
	f.Add(append(frame(`{}`), frame(`{"errno":-1}`)...))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Add([]byte{0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			t.Fatal(err)
		}
		conn, err := NewConn(os.NewFile(uintptr(pair[0]), "shim"))
		if err != nil {
			t.Fatal(err)
		}
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
			t.Fatal(err)
		}
		defer unix.Close(pipe[0])
		_ = unix.Sendmsg(pair[1], data, unix.UnixRights(pipe[1]), nil, unix.MSG_DONTWAIT)
		CloseAll([]int{pair[1], pipe[1]})
		for frames := 0; ; frames++ {
			fds, err := conn.Receive(new(Reply), MaxReply)
			if CloseAll(fds); err != nil {
				break
			} else if frames*5 >= len(data) {
				t.Fatalf("%d bytes gave %d frames", len(data), frames+1)
			}
		}
		_ = conn.Close()
		if n, err := unix.Read(pipe[0], make([]byte, 1)); n != 0 {
			t.Fatalf("the descriptor is still open: %v", err)
		}
	})
}
