package audit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"realm/shim/tool"
	"realm/spec"
)

// Cursor is how far a log has been read. The zero value is its start.
type Cursor struct {
	path   string
	offset int64
	// number counts the lines read of path.
	number int
	// torn says that text with no line break follows.
	torn bool
}

// scan calls visit with each whole line past the cursor.
func (p Place) scan(at *Cursor, visit func(text []byte) error) error {
	for _, path := range p.segments() {
		if path > at.path {
			*at = Cursor{path: path}
		}
		if path == at.path {
			if err := at.scanFile(visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (at *Cursor) scanFile(visit func(text []byte) error) error {
	f, err := os.Open(at.path)
	if err != nil {
		return spec.Errorf(spec.StateUnusable, "cannot read the audit log: %w", err)
	}
	defer f.Close()
	r := bufio.NewReader(io.NewSectionReader(f, at.offset, 1<<62))
	for {
		text, err := r.ReadBytes('\n')
		if at.torn = len(text) > 0 && err != nil; errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return spec.Errorf(spec.StateUnusable, "cannot read the audit log: %w", err)
		}
		at.offset, at.number = at.offset+int64(len(text)), at.number+1
		if err := visit(text); err != nil {
			return err
		}
	}
}

// Read calls visit with each line past the cursor, and moves that on. It
// passes over what is no line; Verify reports it.
func (p Place) Read(at *Cursor, visit func(tool.AuditLine) error) error {
	return p.scan(at, func(text []byte) error {
		if line, _ := unseal(text); line.Seq > 0 {
			return visit(line)
		}
		return nil
	})
}

// maxFaults keeps a ruined log from making a verdict as long as itself.
const maxFaults = 100

// Verify checks every line and link.
func (p Place) Verify() (tool.AuditVerdict, error) {
	v := tool.AuditVerdict{Faults: []string{}, Notes: []string{}}
	// Read first, so that lines added meanwhile can only put the log ahead of it.
	head := p.head()
	var at Cursor
	var last link
	var unanswered int
	fault := func(format string, args ...any) {
		if len(v.Faults) < maxFaults {
			v.Faults = append(v.Faults, fmt.Sprintf("%s:%d: ", filepath.Base(at.path), at.number)+fmt.Sprintf(format, args...))
		}
	}
	err := p.scan(&at, func(text []byte) error {
		line, sound := unseal(text)
		switch {
		case !sound:
			fault("the line was edited")
			line.Seq = last.seq + 1
		case v.Lines == 0 && line.Seq > 1 && at.path == p.segment(line.Seq):
			v.Notes = append(v.Notes, fmt.Sprintf("the log begins at line %d: older files were deleted", line.Seq))
		case line.Seq > last.seq+1:
			fault("%d line(s) before it were removed", line.Seq-last.seq-1)
		case line.Seq <= last.seq || line.Prev != last.hash:
			fault("it does not follow the line before it")
		case line.Seq == head.seq && line.Hash != head.hash:
			fault("the line was replaced")
		case line.Tool == tornTool:
			v.Notes = append(v.Notes, fmt.Sprintf("a torn line was cut off before line %d", line.Seq))
		}
		if line.Phase == tool.PhaseAdmission {
			unanswered++
		} else if line.CallID != "" {
			unanswered--
		}
		v.Lines, last = v.Lines+1, link{line.Seq, line.Hash}
		return nil
	})
	if head.seq > last.seq {
		v.Faults = append(v.Faults, fmt.Sprintf("the last %d line(s) were removed, or lost with the machine's power", head.seq-last.seq))
	}
	if at.torn {
		v.Notes = append(v.Notes, "the last line is torn; the next call cuts it off")
	}
	if unanswered > 0 {
		v.Notes = append(v.Notes, fmt.Sprintf("%d call(s) have no result: still running, or outcome unknown", unanswered))
	}
	v.OK, v.Head = len(v.Faults) == 0, last.hash
	return v, err
}
