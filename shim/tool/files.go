package tool

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"realm/spec"
)

// Limits of the file tools.
const (
	// DefaultReadBytes of content come back from a read that sets no maxBytes.
	DefaultReadBytes = 256 << 10
	// MaxReadBytes fits one message however the content has to be escaped.
	MaxReadBytes = 512 << 10
	// MaxFileBytes bounds a file that is read, or written through a stream.
	MaxFileBytes = 16 << 30
	// MaxEditBytes bounds a file before and after an edit.
	MaxEditBytes = 64 << 20
	// MaxEdits bounds the replacements of one call.
	MaxEdits = 1000
	// MaxListDepth and MaxListEntries bound a list.
	MaxListDepth   = 64
	MaxListEntries = 10000
)

// Encoding says how a JSON string holds a file's bytes. Empty means UTF8.
type Encoding string

// The encodings.
const (
	UTF8   Encoding = "utf-8"
	Base64 Encoding = "base64"
)

// Encode returns data as text if it is text, and in base64 if not.
func Encode(data []byte) (string, Encoding) {
	if text := string(data); utf8.ValidString(text) && !strings.ContainsRune(text, 0) {
		return text, UTF8
	}
	return base64.StdEncoding.EncodeToString(data), Base64
}

// Decode returns the bytes that content stands for.
func (e Encoding) Decode(content string) ([]byte, error) {
	switch e {
	case "", UTF8:
		return []byte(content), nil
	case Base64:
		data, err := base64.StdEncoding.DecodeString(content)
		if err != nil {
			return nil, spec.Errorf(spec.SchemaInvalid, "the content is not base64: %w", err)
		}
		return data, nil
	}
	return nil, spec.Errorf(spec.SchemaInvalid, "encoding must be %q or %q", UTF8, Base64)
}

// Presence says whether a path leads to anything.
type Presence string

// A missing file or parent is Absent, which is no error.
const (
	Found  Presence = "found"
	Absent Presence = "absent"
)

// ReadParams are the parameters of read. Every path of a file tool is relative
// to the workspace, or absolute within it.
type ReadParams struct {
	Path string `json:"path"`
	// MaxBytes of 0 means DefaultReadBytes, or no limit for a streamed call.
	MaxBytes int64 `json:"maxBytes,omitempty"`
	// StartLine and EndLine count from 1 and are inclusive. 0 leaves that end open.
	StartLine int64 `json:"startLine,omitempty"`
	EndLine   int64 `json:"endLine,omitempty"`
}

// ReadResult is the value of read. A streamed call leaves Content empty.
type ReadResult struct {
	Status   Presence `json:"status"`
	Content  string   `json:"content"`
	Encoding Encoding `json:"encoding,omitempty"`
	// SHA256, Bytes and Lines describe the whole file.
	SHA256 string `json:"sha256,omitempty"`
	Bytes  int64  `json:"bytes"`
	Lines  int64  `json:"lines"`
	// Truncated says that maxBytes cut the chosen lines short.
	Truncated bool `json:"truncated"`
}

// ListParams are the parameters of list. An empty Path is the workspace.
type ListParams struct {
	Path string `json:"path,omitempty"`
	// Depth of 0 means 1: the folder's own entries.
	Depth int `json:"depth,omitempty"`
}

// Kind is the type of a folder's entry.
type Kind string

// The kinds. KindOther is a FIFO, socket or device.
const (
	KindFile      Kind = "file"
	KindDirectory Kind = "directory"
	KindSymlink   Kind = "symlink"
	KindOther     Kind = "other"
)

// Entry is one name in a listing.
type Entry struct {
	// Name is relative to the listed folder.
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Target is a link's text. The link is never followed.
	Target string `json:"target,omitempty"`
}

// ListResult is the value of list.
type ListResult struct {
	Status    Presence `json:"status"`
	Entries   []Entry  `json:"entries"`
	Truncated bool     `json:"truncated"`
}

// WriteParams are the parameters of write.
type WriteParams struct {
	Path string `json:"path"`
	// Content is required, though it may be empty, unless the call is streamed.
	Content       *string  `json:"content,omitempty"`
	Encoding      Encoding `json:"encoding,omitempty"`
	IfMatchSHA256 string   `json:"ifMatchSha256,omitempty"`
}

// WriteResult is the value of write and edit.
type WriteResult struct {
	SHA256  string `json:"sha256"`
	Bytes   int64  `json:"bytes"`
	Created bool   `json:"created"`
	// Replacements counts the places that an edit changed.
	Replacements int `json:"replacements,omitempty"`
	// Warning is set when the advisory mode let the call through.
	Warning string        `json:"warning,omitempty"`
	Notices []spec.Notice `json:"notices,omitempty"`
}

// Replacement changes the one place that holds Old, or with All every place.
type Replacement struct {
	Old string `json:"old"`
	New string `json:"new"`
	All bool   `json:"all,omitempty"`
}

// EditParams are the parameters of edit. Each of Edits sees the outcome of
// those before it, and either all are made or none.
type EditParams struct {
	Path  string        `json:"path"`
	Edits []Replacement `json:"edits"`
	// Encoding applies to every Old and New.
	Encoding      Encoding `json:"encoding,omitempty"`
	IfMatchSHA256 string   `json:"ifMatchSha256,omitempty"`
}

// RemoveParams are the parameters of remove.
type RemoveParams struct {
	Path      string `json:"path"`
	Recursive bool   `json:"recursive,omitempty"`
}

// RemoveResult is the value of remove.
type RemoveResult struct {
	Status Presence `json:"status"`
	// Path is relative to the workspace, with the links among its parents resolved.
	Path string `json:"path,omitempty"`
	Kind Kind   `json:"kind,omitempty"`
	// Removed counts the path itself and all that was below it.
	Removed int           `json:"removed"`
	Warning string        `json:"warning,omitempty"`
	Notices []spec.Notice `json:"notices,omitempty"`
}
