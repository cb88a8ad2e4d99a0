package mounter

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// timeout bounds one request. A mount takes microseconds, so only a file
	// system that hangs or a mounter that was stopped comes near it.
	timeout = 10 * time.Second
	// maxMasks keeps each request of a large batch well within the timeout.
	maxMasks = 500
)

var errClosed = errors.New("the sandbox has ended")

// Client is the shim's end of one container's mounter, which it starts when
// there is none. It is safe for concurrent use.
type Client struct {
	namespace *os.File

	// turn is held for the length of a batch. It is taken before mu.
	turn sync.Mutex
	// mu guards the rest, so that Close need not wait for a request.
	mu     sync.Mutex
	child  *child
	closed bool
}

// NewClient returns the client for the mount namespace of pid. It starts nothing yet.
func NewClient(pid int) (*Client, error) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil {
		return nil, err
	}
	return &Client{namespace: namespace}, nil
}

// Apply returns nil only once all of the batch is in force. An empty batch only makes sure that
// a mounter is running.
func (c *Client) Apply(batch Batch) error {
	c.turn.Lock()
	defer c.turn.Unlock()
	for {
		n := min(len(batch.Masks), maxMasks)
		rest := batch.Masks[n:]
		batch.Masks = batch.Masks[:n]
		if err := c.request(batch); err != nil || len(rest) == 0 {
			return err
		}
		batch = Batch{Masks: rest}
	}
}

func (c *Client) request(batch Batch) error {
	child, fresh, err := c.running()
	if err != nil {
		return err
	}
	answer, err := child.ask(batch)
	if err == nil {
		return answer.err()
	}
	c.mu.Lock()
	c.child = nil
	c.mu.Unlock()
	said := child.end()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the mounter did not answer within %v, and was killed", timeout)
	case !fresh:
		// The mounter may have been killed while idle. Applying a batch twice is harmless, so
		// try again with a new one.
		return c.request(batch)
	}
	return fmt.Errorf("the mounter ended (%w): %q", err, said)
}

func (c *Client) running() (_ *child, fresh bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, false, errClosed
	}
	if fresh = c.child == nil; fresh {
		if c.child, err = start(c.namespace); err != nil {
			return nil, false, fmt.Errorf("start the mounter: %w", err)
		}
	}
	return c.child, fresh, nil
}

// Close ends the mounter, and fails any request under way. It can be repeated.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.child != nil {
		c.child.end()
	}
	c.child, c.closed = nil, true
	c.namespace.Close()
}

// child is one mounter process.
type child struct {
	cmd  *exec.Cmd
	conn *os.File
	to   *gob.Encoder
	from *gob.Decoder
	// stderr may be read once exited is closed.
	stderr bytes.Buffer
	exited chan struct{}
}

func start(namespace *os.File) (*child, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "shim")
	defer theirs.Close()
	c := &child{conn: os.NewFile(uintptr(pair[0]), "mounter"), exited: make(chan struct{})}
	c.to, c.from = gob.NewEncoder(c.conn), gob.NewDecoder(c.conn)
	c.cmd = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"realm-shim", "mask"},
		// By default Go lets 4 MiB of garbage gather before it collects any.
		Env:   []string{"GOMAXPROCS=1", "GOGC=25"},
		Stdin: theirs, Stderr: &c.stderr, ExtraFiles: []*os.File{namespace},
	}
	if err := c.cmd.Start(); err != nil {
		return nil, errors.Join(err, c.conn.Close())
	}
	go func() {
		_ = c.cmd.Wait()
		close(c.exited)
	}()
	return c, nil
}

func (c *child) ask(batch Batch) (a answer, err error) {
	if err := c.conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return a, err
	}
	if err := c.to.Encode(batch); err != nil {
		return a, err
	}
	err = c.from.Decode(&a)
	return a, err
}

// end kills the mounter and returns the first line that it printed. A process that is stuck in
// the kernel outlasts SIGKILL, so end waits for at most a second.
func (c *child) end() string {
	_ = c.cmd.Process.Kill()
	c.conn.Close()
	select {
	case <-c.exited:
		line, _, _ := bytes.Cut(c.stderr.Bytes(), []byte("\n"))
		return string(line)
	case <-time.After(time.Second):
		return ""
	}
}
