package agent

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"unicode/utf16"

	"realm/internal/excerpt"
	"realm/shim/tool"
	"realm/spec"
)

// MaxResultCharacters bounds a result's text, and its structured value. Hosts
// cut a longer one blindly: Gemini CLI at 40,000 and Claude Code at about 50,000.
const MaxResultCharacters = 36_000

// CallToFit is Call with a result of at most MaxResultCharacters, unless the
// call names a size of its own.
func (s *Session) CallToFit(ctx context.Context, name string, params json.RawMessage, progress func(message string)) Result {
	var asked struct{ MaxBytes, MaxResults int64 }
	if _ = json.Unmarshal(params, &asked); asked.MaxBytes > 0 || asked.MaxResults > 0 {
		return s.Call(ctx, name, params, progress)
	}
	if read := new(tool.ReadParams); name == "read" && spec.Decode(params, read) == nil {
		// The shim then sends little that would be dropped here.
		read.MaxBytes = MaxResultCharacters
		params, _ = json.Marshal(read)
	}
	return s.Call(ctx, name, params, progress).fit()
}

// fit measures after each cut, since escapes make a value's size hard to foretell.
func (r Result) fit() Result {
	if r.Err != nil && len(r.Err.Reason)+len(r.Err.Hint) > MaxResultCharacters/16 {
		short := *r.Err
		short.Reason, short.Hint = excerpt.Line(short.Reason, MaxResultCharacters/32), excerpt.Line(short.Hint, MaxResultCharacters/32)
		r.Err = &short
	}
	// A read's text is its content, which JSON can only have made longer, and a line or two.
	// Its value has too few keys for a host's spaces to count.
	surelyFits := r.Tool == "read" && r.Err == nil && len(r.Value) < MaxResultCharacters-1024
	if surelyFits || len(r.Value) < MaxResultCharacters/2 {
		return r
	}
	shorten := shorteners[r.Tool]
	for whole, kept := r.Value, share(1); shorten != nil && kept > 1e-4; r.Value = shorten(whole, kept) {
		size := r.size()
		if size <= MaxResultCharacters {
			break
		}
		kept *= 0.97 * MaxResultCharacters / share(size)
	}
	return r
}

// size counts as JavaScript does, and allows for a host that writes the value
// out again with a space after each comma and colon.
func (r Result) size() int {
	text, structured := r.Render()
	value := string(structured)
	return max(characters(text), characters(value)+strings.Count(value, `":`)*2)
}

func characters(s string) (n int) {
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}

// share is how much of a value to keep, from 0 to 1.
type share float64

func (s share) of(n int) int { return int(float64(s) * float64(n)) }

// first keeps a share of a list, and all of one too short to be the trouble.
func first[T any](list []T, s share) []T {
	return list[:max(s.of(len(list)), min(len(list), s.of(64)))]
}

func shortener[V any](cut func(*V, share)) func(json.RawMessage, share) json.RawMessage {
	return func(whole json.RawMessage, s share) json.RawMessage {
		value := new(V)
		if json.Unmarshal(whole, value) != nil {
			return whole
		}
		cut(value, s)
		encoded, _ := json.Marshal(value)
		return encoded
	}
}

var shorteners = map[string]func(json.RawMessage, share) json.RawMessage{
	"exec": shortener(shortenExec), "read": shortener(shortenRead), "diff": shortener(shortenDiff),
	"job_start": shortener(shortenJob), "job_output": shortener(shortenJob), "job_stop": shortener(shortenJob),
	"list":   shortener(func(r *tool.ListResult, s share) { r.Entries, r.Truncated = first(r.Entries, s), true }),
	"search": shortener(func(r *tool.SearchResult, s share) { r.Matches, r.Truncated = first(r.Matches, s), true }),
	"undo": shortener(func(r *tool.UndoResult, s share) {
		r.Changes, r.Conflicts, r.LeftOut, r.Truncated = first(r.Changes, s), first(r.Conflicts, s), first(r.LeftOut, s), true
	}),
}

// shortenExec leaves a stream whole while it needs less than half of the room.
func shortenExec(r *tool.ExecResult, s share) {
	room := s.of(len(r.Stdout) + len(r.Stderr))
	forStdout, forStderr := max(room/2, room-len(r.Stderr)), max(room/2, room-len(r.Stdout))
	r.Stdout, r.Stderr = excerpt.Ends(r.Stdout, forStdout), excerpt.Ends(r.Stderr, forStderr)
	r.Notices, r.Truncated = first(r.Notices, s), true
}

func shortenJob(r *tool.JobResult, s share) {
	r.Output, r.Notices, r.Truncated = excerpt.Ends(r.Output, s.of(len(r.Output))), first(r.Notices, s), true
}

func shortenRead(r *tool.ReadResult, s share) {
	if r.Truncated = true; r.Encoding == tool.Base64 {
		data, _ := r.Encoding.Decode(r.Content)
		r.Content = base64.StdEncoding.EncodeToString(data[:s.of(len(data))])
		return
	}
	r.Content = wholeLines(excerpt.Start(r.Content, s.of(len(r.Content))))
}

// shortenDiff cuts between files, so that what is left still applies. A first
// file that is too long by itself is cut between lines.
func shortenDiff(r *tool.DiffResult, s share) {
	r.Patch = wholeLines(excerpt.Start(r.Patch, s.of(len(r.Patch))))
	if last := strings.LastIndex(r.Patch, "\ndiff --git "); last > 0 {
		r.Patch = r.Patch[:last+1]
	}
	r.Changes, r.LeftOut, r.Truncated = first(r.Changes, s), first(r.LeftOut, s), true
}

func wholeLines(text string) string {
	if last := strings.LastIndexByte(text, '\n'); last >= 0 {
		return text[:last+1]
	}
	return text
}
