package audit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"realm/shim/tool"
	"realm/spec"
)

const (
	// RotateBytes is the size past which the next line begins a new file.
	RotateBytes = 16 << 20
	// maxLineBytes bounds a line, so that the last is always found in a file's tail.
	maxLineBytes = 64 << 10
)

// Log appends lines. Its user holds the workspace's lock, so it is the only writer.
type Log struct {
	place       Place
	sessionID   string
	rotateBytes int64

	mu         sync.Mutex
	file, head *os.File
	last       link
	// unsynced says that the folder has a new name that may not be on disk.
	unsynced bool
}

// New opens nothing yet: a log that cannot be written refuses calls, not the session.
func New(place Place, sessionID string) *Log {
	return &Log{place: place, sessionID: sessionID, rotateBytes: RotateBytes}
}

// Open does ahead of time what the first Append would. That one reports any failure.
func (l *Log) Open() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil && l.open() != nil {
		_ = l.close()
	}
}

// Append adds a line, filling in its number, time, session and hashes. With
// durable set, the line is on disk when it returns.
func (l *Log) Append(line tool.AuditLine, durable bool) error {
	l.mu.Lock()
	err := l.append(line)
	file, unsynced := l.file, l.unsynced
	if durable && err == nil && unsynced {
		err = syncPath(l.place.Dir)
		l.unsynced = err != nil
	}
	l.mu.Unlock()
	// Outside the lock, so that commands do not queue behind the disk. A file
	// that was closed meanwhile was synced first.
	if durable && err == nil {
		if err = file.Sync(); errors.Is(err, os.ErrClosed) {
			err = nil
		}
	}
	if err != nil {
		return spec.Errorf(spec.AuditWriteFailed, "cannot write the audit log: %w", err)
	}
	return nil
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (l *Log) append(line tool.AuditLine) error {
	var st unix.Stat_t
	// A file that was deleted would take lines that nobody can read.
	if l.file == nil || unix.Fstat(int(l.file.Fd()), &st) != nil || st.Nlink == 0 {
		if err := l.open(); err != nil {
			return errors.Join(err, l.close())
		}
		return l.append(line)
	}
	if st.Size >= l.rotateBytes {
		if err := errors.Join(l.file.Sync(), l.begin(l.place.segment(l.last.seq+1))); err != nil {
			return err
		}
		st.Size = 0
	}
	line.Version, line.Seq, line.Prev = formatVersion, l.last.seq+1, l.last.hash
	line.At, line.SessionID = time.Now().UTC(), l.sessionID
	text, hash, err := seal(&line)
	if err == nil && len(text) > maxLineBytes {
		line.Reason, line.Detail = fmt.Sprintf("%.1024s", line.Reason), map[string]any{"omittedBytes": len(text)}
		text, hash, err = seal(&line)
	}
	if err != nil {
		return err
	}
	if _, err := l.file.Write(text); err != nil {
		// Opening again cuts off whatever part of the line got in.
		return errors.Join(err, l.close())
	}
	l.last = link{line.Seq, hash}
	// The head file only shows whether lines were cut off the log's end. If this write
	// fails, it shows that for fewer lines, so the error is ignored.
	_, _ = l.head.WriteAt(l.last.text(), 0)
	return nil
}

func (l *Log) begin(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	if l.file != nil {
		l.file.Close()
	}
	l.file, l.unsynced = f, true
	return nil
}

// open finds the end of the chain. Where the head is ahead of the log, the
// chain goes on from the head, so that the gap stays visible.
func (l *Log) open() (err error) {
	_ = l.close()
	if err := os.Mkdir(l.place.Dir, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	if l.head, err = os.OpenFile(l.place.headPath(), os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o600); err != nil {
		return err
	}
	if head := l.place.head(); head.seq > l.last.seq {
		l.last = head
	}
	paths := l.place.segments()
	if len(paths) == 0 {
		return l.begin(l.place.segment(l.last.seq + 1))
	}
	if err := l.begin(paths[len(paths)-1]); err != nil {
		return err
	}
	info, err := l.file.Stat()
	if err != nil {
		return err
	}
	tail := make([]byte, min(info.Size(), 2*maxLineBytes))
	if _, err := l.file.ReadAt(tail, info.Size()-int64(len(tail))); err != nil {
		return err
	}
	end := bytes.LastIndexByte(tail, '\n') + 1
	if line, _ := unseal(tail[bytes.LastIndexByte(tail[:max(end-1, 0)], '\n')+1 : end]); line.Seq > l.last.seq {
		l.last = link{line.Seq, line.Hash}
	}
	torn := tail[end:]
	if len(torn) == 0 {
		return nil
	}
	if err := l.file.Truncate(info.Size() - int64(len(torn))); err != nil {
		return err
	}
	detail := map[string]any{"bytes": len(torn), "sha256": Sum(torn)}
	return l.append(tool.AuditLine{Phase: tool.PhaseResult, Tool: tornTool, Outcome: tool.OutcomeOK, Reason: "cut off a torn line", Detail: detail})
}

const tornTool = "audit.recover"

// Close lets the files go. A later Append opens them again.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.close()
}

func (l *Log) close() (err error) {
	for _, f := range []*os.File{l.file, l.head} {
		if f != nil {
			err = errors.Join(err, f.Close())
		}
	}
	l.file, l.head = nil, nil
	return err
}
