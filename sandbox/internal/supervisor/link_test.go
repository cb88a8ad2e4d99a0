package supervisor

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// linkTo returns a link, and the end of its socket that a supervisor would have.
func linkTo(t *testing.T) (*Link, *os.File) {
	ours, theirs, err := SocketPair("test")
	if err != nil {
		t.Fatal(err)
	}
	link, err := NewLink(ours)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		link.Close()
		theirs.Close()
	})
	return link, theirs
}

func TestRequestsToAStalledSupervisorWaitInOrder(t *testing.T) {
	link, theirs := linkTo(t)
	var want []byte
	for i := range 20 {
		request := Request{Op: Spawn, ID: uint64(i), Command: &Command{Argv: []string{"echo", strings.Repeat("x", i*20000)}}}
		link.Send(request)
		want = append(want, request.encode()...)
	}
	got := make([]byte, len(want))
	if _, err := io.ReadFull(theirs, got); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the requests arrived changed (%v)", err)
	}
}

func TestANULInAVariableMakesNoOtherVariable(t *testing.T) {
	request := Request{Op: Spawn, Command: &Command{Dir: "/", Argv: []string{"env"}, Env: []string{"A=1\x00B=2", "PWD=/"}}}
	if got, want := string(request.encode()[headerBytes:]), "/\x00\"env\"\x00env\x00A=1\x00PWD=/\x00"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASupervisorThatIsAWholeQueueBehindIsGivenUp(t *testing.T) {
	link, _ := linkTo(t)
	for range 2 * maxBacklog {
		link.Send(Request{Op: Bind, Name: strings.Repeat("x", 1000)})
	}
	if _, err := link.Call(context.Background(), Request{Op: Count}); !errors.Is(err, ErrBroken) {
		t.Errorf("got %v, want a broken link", err)
	}
}

// FuzzReplies plays a supervisor that sends any bytes, with a descriptor, and
// hangs up. The link must end, and keep no descriptor.
func FuzzReplies(f *testing.F) {
	f.Add(append([]byte{1}, make([]byte, replyBytes-1)...))
	f.Add(bytes.Repeat([]byte{0xff}, 2*replyBytes+1))
	f.Add([]byte{0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		link, theirs := linkTo(t)
		id, _ := link.Begin(Request{Op: Count})
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
			t.Fatal(err)
		}
		defer unix.Close(pipe[0])
		if err := unix.Sendmsg(int(theirs.Fd()), append(data[:min(len(data), 1<<16)], 0), unix.UnixRights(pipe[1]), nil, 0); err != nil {
			t.Fatal(err)
		}
		unix.Close(pipe[1])
		theirs.Close()
		<-link.Broken()
		link.Forget(id)
		if n, err := unix.Read(pipe[0], make([]byte, 1)); n != 0 || err != nil {
			t.Errorf("the descriptor is still open: %d, %v", n, err)
		}
	})
}
