package agent

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"realm/shim/tool"
	"realm/spec"
)

// text renders results. Realm's own remarks beside content stand in brackets.
type text struct {
	strings.Builder
	// params are the call's, since a value does not repeat them.
	params []byte
	// next says how to get what was left out, and nextLine where a read goes on.
	next     string
	nextLine int64
}

// cutShort says how to get what the result leaves out.
func (t *text) cutShort(format string, args ...any) {
	t.next = fmt.Sprintf(format, args...)
	t.line("[cut short: %s]", t.next)
}

// omitted is cutShort for output, which marks its own gap.
func (t *text) omitted(truncated bool) {
	if truncated {
		t.next = "the middle of the output is left out: send it to a file, and search or read that"
	}
}

func (t *text) line(format string, args ...any) { fmt.Fprintf(t, format+"\n", args...) }

// block adds content as it is, ending its last line.
func (t *text) block(content string) {
	if t.WriteString(content); content != "" && !strings.HasSuffix(content, "\n") {
		t.WriteByte('\n')
	}
}

func (t *text) hint(hint string) {
	if hint != "" {
		t.line("hint: %s", hint)
	}
}

func (t *text) remarks(warning string, notices []spec.Notice) {
	if warning != "" {
		t.line("warning: %s", warning)
	}
	for _, n := range notices {
		t.line("notice (%s): %s", n.Kind, n.Message)
		t.hint(n.Hint)
	}
}

// name keeps a file's name from passing for several entries.
func name(s string) string {
	if strings.ContainsFunc(s, unicode.IsControl) {
		return strconv.Quote(s)
	}
	return s
}

func (t *text) exec(r *tool.ExecResult) {
	t.block(r.Stdout)
	if r.Stderr != "" {
		t.line("[stderr]")
		t.block(r.Stderr)
	}
	t.line("[exit code %d]", r.ExitCode)
	t.omitted(r.Truncated)
	t.remarks("", r.Notices)
}

func (t *text) job(r *tool.JobResult) {
	t.block(r.Output)
	t.omitted(r.Truncated)
	if r.Matched != nil && !*r.Matched {
		t.line("[the text in until has not appeared]")
	}
	switch {
	case r.Running:
		t.line("[%s is running]", r.Handle)
	case r.ExitCode != nil:
		t.line("[%s ended with exit code %d]", r.Handle, *r.ExitCode)
	default:
		t.line("[%s has ended]", r.Handle)
	}
	t.remarks("", r.Notices)
}

// absent says so, and reports whether that is all there is to say.
func (t *text) absent(p tool.Presence) bool {
	if p == tool.Absent {
		t.line("[absent: there is nothing at this path]")
	}
	return p == tool.Absent
}

func (t *text) read(r *tool.ReadResult) {
	if t.absent(r.Status) {
		return
	}
	if r.Encoding == tool.Base64 {
		t.line("[binary content, in base64]")
	}
	t.block(r.Content)
	if r.Truncated {
		t.readOn(r)
	}
	t.line("[whole file: %d lines, %d bytes, sha256 %s]", r.Lines, r.Bytes, r.SHA256)
}

// readOn says how to get what a read left out.
func (t *text) readOn(r *tool.ReadResult) {
	var p tool.ReadParams
	// The dispatcher has accepted the parameters, and made the base64.
	_ = spec.Decode(t.params, &p)
	content := r.Content
	if r.Encoding == tool.Base64 {
		decoded, _ := base64.StdEncoding.DecodeString(content)
		content = string(decoded)
	}
	whole := int64(strings.Count(content, "\n"))
	next := max(p.StartLine, 1) + whole
	switch {
	case strings.HasSuffix(content, "\n"):
		t.nextLine = next
		t.cutShort("go on with startLine %d", next)
	case whole > 0:
		t.nextLine, t.next = next, fmt.Sprintf("go on with startLine %d", next)
		t.line("[cut short within line %d: %s]", next, t.next)
	default:
		var raise, skip string
		if p.MaxBytes < tool.MaxReadBytes {
			raise = fmt.Sprintf("raise maxBytes, up to %d, or ", tool.MaxReadBytes)
		}
		if next < r.Lines {
			skip = fmt.Sprintf("; startLine %d skips it", next+1)
		}
		t.cutShort("line %d alone is over the limit; %sget more of it with a command such as `sed -n %[1]dp FILE | cut -b %[3]d-%d`%s",
			next, raise, len(content)+1, len(content)+tool.MaxOutputBytes/2, skip)
	}
}

func (t *text) list(r *tool.ListResult) {
	for _, e := range r.Entries {
		switch e.Kind {
		case tool.KindDirectory:
			t.line("%s/", name(e.Name))
		case tool.KindSymlink:
			t.line("%s -> %s", name(e.Name), name(e.Target))
		case tool.KindFile:
			t.line("%s", name(e.Name))
		default:
			t.line("%s [special file]", name(e.Name))
		}
	}
	if !t.absent(r.Status) && len(r.Entries) == 0 {
		t.line("[empty]")
	}
	if r.Truncated {
		t.cutShort("list a smaller folder or depth")
	}
}

func (t *text) search(r *tool.SearchResult) {
	for _, m := range r.Matches {
		if m.Line == 0 {
			t.line("%s", name(m.Path))
		} else {
			t.line("%s:%d:%s", name(m.Path), m.Line, m.Text)
		}
	}
	if !t.absent(r.Status) && len(r.Matches) == 0 {
		t.line("[no matches]")
	}
	if r.Skipped > 0 {
		t.line("[%d not searched: credentials, binary, too large or unreadable]", r.Skipped)
	}
	if r.Truncated {
		t.cutShort("narrow the search, or raise maxResults")
	}
}

func (t *text) write(r *tool.WriteResult) {
	did := "wrote"
	if r.Created {
		did = "created"
	} else if r.Replacements > 0 {
		did = fmt.Sprintf("replaced %d, now", r.Replacements)
	}
	t.line("%s %d bytes, sha256 %s", did, r.Bytes, r.SHA256)
	t.remarks(r.Warning, r.Notices)
}

func (t *text) remove(r *tool.RemoveResult) {
	if !t.absent(r.Status) {
		t.line("removed %s %s (%d in all)", r.Kind, name(r.Path), r.Removed)
	}
	t.remarks(r.Warning, r.Notices)
}

func (t *text) status(s *statusValue) {
	t.line("state: %s (%s)", s.State, s.Reason)
	t.hint(s.Hint)
	if s.WorkspaceRoot != "" {
		t.line("workspace: %s", name(s.WorkspaceRoot))
	}
	if s.Fork != "" {
		t.line("fork: %s", s.Fork)
	}
	if s.Image != nil {
		t.line("image: %s", name(s.Image.Name))
	}
	if s.Mode != "" {
		t.line("mode: %s", s.Mode)
	}
	if s.PolicyChanged {
		t.line("the policy file has changed since the session read it")
	}
	if s.State != tool.Active {
		return
	}
	for key, limit := range s.Limits.All() {
		value := strconv.FormatFloat(limit.Value, 'f', -1, 64)
		if limit.Enforced {
			t.line("limit %s: %s", key, value)
		} else {
			t.line("limit %s: %s, not enforced", key, value)
		}
	}
}
