package mark

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
)

// Command is `realmctl mark KIND [LABEL... | --hook]`. With --hook, the label
// comes from the JSON that an agent gives its hooks on stdin, and a failure is
// passed over: an agent takes a hook's for a reason to stop.
func Command(args []string, stdin io.Reader) error {
	if len(args) == 0 || !slices.Contains(Kinds, args[0]) {
		return errors.New("usage: realmctl mark " + strings.Join(Kinds, "|") + " [LABEL... | --hook]")
	}
	if !slices.Equal(args[1:], []string{"--hook"}) {
		return send(Mark{args[0], strings.Join(args[1:], " ")})
	}
	_ = send(Mark{args[0], hookLabel(args[0], stdin)})
	return nil
}

// hookLabel names a tool call by its command or path, and never by what it writes.
func hookLabel(kind string, stdin io.Reader) string {
	var event struct {
		Prompt string         `json:"prompt"`
		Tool   string         `json:"tool_name"`
		Input  map[string]any `json:"tool_input"`
	}
	// The error is ignored: if one member has an unexpected type, the decoder still fills in
	// the others.
	_ = json.NewDecoder(stdin).Decode(&event)
	if kind != "tool" {
		return event.Prompt
	}
	var subject string
	for _, key := range []string{"command", "cmd", "patchText", "file_path", "filePath", "notebook_path", "pattern", "path", "url", "query", "description"} {
		text, _ := event.Input[key].(string)
		subject = cmp.Or(subject, text)
	}
	if strings.HasPrefix(strings.TrimSpace(subject), "*** Begin Patch") {
		var paths []string
		for line := range strings.Lines(subject) {
			if verb, path, ok := strings.Cut(line, " File: "); ok && strings.HasPrefix(verb, "*** ") {
				paths = append(paths, strings.TrimSpace(path))
			}
		}
		subject = strings.Join(paths, " ")
	}
	return strings.TrimSpace(event.Tool + " " + subject)
}
