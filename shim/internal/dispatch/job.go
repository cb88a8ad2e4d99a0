package dispatch

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unicode/utf8"

	"realm/sandbox"
	"realm/sandbox/egress"
	"realm/shim/internal/pump"
	"realm/shim/tool"
	"realm/spec"
)

// stopGrace is how long a job has to act on SIGTERM.
const stopGrace = 2 * time.Second

// searchedBytes is how much unread output is kept for a later call's until.
const searchedBytes = 1 << 20

// job is a command that outlives the call that started it.
type job struct {
	handle string
	// process is set before started is.
	process *sandbox.Process
	started atomic.Bool
	denials *egress.Watcher
	// refusals takes the guard's notices while the job runs.
	refusals func() []spec.Notice
	// explain adds to the notices of a failure what its output points to.
	explain func(notices []spec.Notice, output string) []spec.Notice
	// exit and err are set before ended is closed, and the output is complete.
	ended chan struct{}
	exit  sandbox.Exit
	err   error

	mu     sync.Mutex
	unread ends
	// recent is the end of the unread output, of which unread keeps too little to search.
	recent []byte
	// awaited holds the text that each waiting call wants.
	awaited map[chan struct{}][]byte
}

// follow keeps the job's output until it exits, and kills it if its client
// goes. end returns the guard's last notices.
func (j *job) follow(client *Client, end func(failed bool) []spec.Notice) {
	stdin, output := j.process.Streams[0], j.process.Streams[1]
	stdin.Close()
	var copying sync.WaitGroup
	copying.Go(func() {
		defer output.Close()
		_ = pump.Copy(j, output)
	})
	go func() {
		select {
		case <-client.Gone:
			j.process.Kill()
		case <-j.ended:
		}
	}()
	j.exit, j.err = j.process.Wait(context.Background())
	pump.Finish(output)
	copying.Wait()
	j.process.Release()
	j.denials.Stop()
	j.exit.Notices = append(end(j.exit.Code != 0), j.exit.Notices...)
	close(j.ended)
}

func (j *job) running() bool { return !isClosed(j.ended) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Write matches as the output arrives, since not all of it is kept.
func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	// A text may span two writes.
	from := max(0, len(j.recent)-tool.MaxUntilBytes)
	j.recent = append(j.recent, p...)
	for seen, text := range j.awaited {
		if bytes.Contains(j.recent[from:], text) {
			close(seen)
			delete(j.awaited, seen)
		}
	}
	// The slack spares most writes the copy.
	if len(j.recent) > searchedBytes+searchedBytes/2 {
		j.recent = append(j.recent[:0], j.recent[len(j.recent)-searchedBytes:]...)
	}
	return j.unread.Write(p)
}

// lookout is one call's search for a text.
type lookout struct {
	text string
	// seen is closed once the unread output holds text, which an empty one never is.
	seen chan struct{}
	// partial says that some unread output was gone before the search began.
	partial bool
}

func (j *job) watch(text string) (l lookout, unwatch func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	seen := make(chan struct{})
	switch {
	case text == "":
	case bytes.Contains(j.recent, []byte(text)), bytes.Contains(j.unread.head, []byte(text)):
		close(seen)
	default:
		j.awaited[seen] = []byte(text)
	}
	return lookout{text, seen, j.unread.total > int64(len(j.recent))}, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.awaited, seen)
	}
}

// await returns when seen is closed, the job has ended or limit has passed.
func (j *job) await(ctx context.Context, seen <-chan struct{}, limit time.Duration) error {
	select {
	case <-seen:
	case <-j.ended:
	case <-time.After(limit):
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// stop asks first, so that a server can remove its lock and socket files.
func (j *job) stop(ctx context.Context) error {
	if !j.running() {
		return nil
	}
	j.process.Signal(syscall.SIGTERM)
	_ = j.await(ctx, nil, stopGrace)
	j.process.Kill()
	return j.await(ctx, nil, killLimit)
}

// report takes the unread output.
func (j *job) report() (*tool.JobResult, error) {
	result := &tool.JobResult{Handle: j.handle, Running: j.running(), Notices: append([]spec.Notice{}, j.denials.Take()...)}
	j.mu.Lock()
	taken := j.unread
	j.unread, j.recent = ends{}, nil
	if result.Running {
		j.recent = bytes.Clone(taken.cutPartialRune())
		_, _ = j.unread.Write(j.recent)
	}
	j.mu.Unlock()
	result.Output, result.Truncated = taken.String(), taken.omitted() > 0
	if result.Running {
		result.Notices = append(result.Notices, j.refusals()...)
		return result, nil
	}
	if j.err == nil {
		result.ExitCode, result.Notices = &j.exit.Code, append(result.Notices, j.exit.Notices...)
	}
	if j.exit.Code != 0 {
		result.Notices = j.explain(result.Notices, result.Output)
	}
	return result, j.err
}

// cutPartialRune removes and returns a last character whose end is yet to come.
func (e *ends) cutPartialRune() []byte {
	last := &e.tail
	if len(e.tail) == 0 {
		last = &e.head
	}
	for n := 1; n < utf8.UTFMax && n <= len(*last); n++ {
		if rest := (*last)[len(*last)-n:]; utf8.RuneStart(rest[0]) && !utf8.FullRune(rest) {
			*last, e.total = (*last)[:len(*last)-n], e.total-int64(n)
			return rest
		}
	}
	return nil
}
