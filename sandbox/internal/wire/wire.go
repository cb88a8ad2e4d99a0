// Package wire is the protocol between the shim and the supervisor. The shim
// does not trust the supervisor, which shares the workload's uid: frames are
// bounded, and descriptors are checked by whoever takes them.
//
// A frame is a 4-byte big-endian length and that many bytes of JSON, with
// descriptors attached to its first byte. Both ends are the same binary, so
// the format has no version.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Frame limits. A request must hold the kernel's 2 MiB of arguments in base64.
const (
	MaxRequest = 8 << 20
	MaxReply   = 4 << 10
	maxFiles   = 3
)

// Op is what a request asks for.
type Op string

// The operations. Signal, Kill, CloseOutput and Release name a command by the
// id of its Spawn, and have no reply.
const (
	Spawn       Op = "spawn"
	Signal      Op = "signal"
	Kill        Op = "kill"
	CloseOutput Op = "close"
	Release     Op = "release"
	// Count asks how many processes other than the supervisor live.
	Count Op = "count"
	// Shutdown sends SIGTERM to every process, and is answered when none is left.
	Shutdown Op = "shutdown"
	// Socket asks for a socket in the container's network namespace.
	Socket Op = "socket"
	// Confine puts all later commands behind the write gate. The reply has its listener.
	Confine Op = "confine"
	// Bind comes with a socket and a folder, and binds the one from the other, past the gate.
	Bind Op = "bind"
)

// Request goes from the shim to the supervisor.
type Request struct {
	Op Op     `json:"op"`
	ID uint64 `json:"id"`
	// Arg is the signal, the output's number, the address family or the umask.
	Arg     int      `json:"arg,omitempty"`
	Command *Command `json:"command,omitempty"`
	// Type and Protocol are a Socket's.
	Type     int `json:"type,omitempty"`
	Protocol int `json:"protocol,omitempty"`
	// Granted are the folders that Confine leaves to Landlock, and Name is Bind's.
	Granted []string `json:"granted,omitempty"`
	Name    []byte   `json:"name,omitempty"`
	// Threads has Confine trap new threads too.
	Threads bool `json:"threads,omitempty"`
}

// Command holds bytes rather than strings, since JSON would replace what is
// not UTF-8.
type Command struct {
	Argv        [][]byte  `json:"argv"`
	Env         [][]byte  `json:"env"`
	Dir         []byte    `json:"dir"`
	Terminal    *Terminal `json:"terminal,omitempty"`
	MergeStderr bool      `json:"mergeStderr,omitempty"`
	// EndsTree kills what is left of the command's session when it exits.
	EndsTree bool `json:"endsTree,omitempty"`
	// MaxProcs and MaxData become rlimits unless zero, the second with SoftData.
	MaxProcs uint64 `json:"maxProcs,omitempty"`
	MaxData  uint64 `json:"maxData,omitempty"`
	SoftData uint64 `json:"softData,omitempty"`
	// KillAfter, unless zero, is when the supervisor kills it unasked.
	KillAfter time.Duration `json:"killAfter,omitempty"`
	// Mark, unless zero, becomes the soft RLIMIT_LOCKS. See gate.MarkBase.
	Mark uint64 `json:"mark,omitempty"`
}

// Terminal asks for a pseudo-terminal in place of pipes.
type Terminal struct {
	Rows, Columns uint16
}

// Reply goes from the supervisor to the shim. A Spawn that starts has two:
// one with the command's streams, and one with Exited set.
type Reply struct {
	ID    uint64     `json:"id"`
	Errno unix.Errno `json:"errno,omitempty"`
	// BadDir says that Errno came from entering Command.Dir.
	BadDir bool `json:"badDir,omitempty"`
	Exited bool `json:"exited,omitempty"`
	// Value is the wait status or the count.
	Value int `json:"value,omitempty"`
	// Refusal says why Confine changed nothing.
	Refusal string `json:"refusal,omitempty"`
}

// Conn carries frames. Any number of goroutines may send, and one may receive.
type Conn struct {
	conn    *net.UnixConn
	sending sync.Mutex
}

// NewConn takes over f, a unix stream socket.
func NewConn(f *os.File) (*Conn, error) {
	defer f.Close()
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("not a unix socket"), conn.Close())
	}
	return &Conn{conn: unixConn}, nil
}

// Close ends the connection, and with it the supervisor.
func (c *Conn) Close() error { return c.conn.Close() }

// Send writes one frame. The caller keeps its descriptors.
func (c *Conn) Send(v any, fds ...int) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	n, _, err := c.conn.WriteMsgUnix(frame, rights, nil)
	if err == nil && n < len(frame) {
		_, err = c.conn.Write(frame[n:])
	}
	return err
}

// Receive reads one frame of at most limit bytes into v. The caller owns the
// descriptors. After an error the connection is of no further use.
func (c *Conn) Receive(v any, limit uint32) ([]int, error) {
	var head [4]byte
	oob := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, oobn, _, _, err := c.conn.ReadMsgUnix(head[:], oob)
	if err != nil {
		return nil, err
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(oob[:oobn]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if _, err = io.ReadFull(c.conn, head[n:]); err == nil {
		err = decode(c.conn, binary.BigEndian.Uint32(head[:]), limit, v)
	}
	if err != nil {
		CloseAll(fds)
		return nil, err
	}
	return fds, nil
}

func decode(r io.Reader, size, limit uint32, v any) error {
	if size > limit {
		return fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return json.Unmarshal(body, v)
}

// CloseAll closes descriptors that nobody took.
func CloseAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
