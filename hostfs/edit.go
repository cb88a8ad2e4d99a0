package hostfs

import (
	"bytes"
	"context"

	"realm/spec"
)

// Replacement changes the one place that holds Old, which must not be empty, or
// with All every place.
type Replacement struct {
	Old, New []byte
	All      bool
}

// Replace makes each replacement in the outcome of those before it, and counts
// the places. Its errors quote no content, since they are logged.
func Replace(ctx context.Context, content []byte, edits []Replacement, maxBytes int) (edited []byte, places int, err error) {
	for i, e := range edits {
		if err := ctx.Err(); err != nil {
			return nil, 0, err
		}
		first := bytes.Index(content, e.Old)
		if first < 0 {
			return nil, 0, noMatch(content, e.Old, i+1)
		}
		// From the next byte, as "aa" is in two places of "aaa".
		if gap := bytes.Index(content[first+1:], e.Old); gap >= 0 && !e.All {
			return nil, 0, spec.Errorf(spec.EditAmbiguous, "the old text of edit %d is in more than one place, first at lines %d and %d",
				i+1, lineAt(content, first), lineAt(content, first+1+gap)).
				WithHint("include more of the surrounding text, or ask for all to be replaced")
		}
		n := bytes.Count(content, e.Old)
		if len(content)+n*(len(e.New)-len(e.Old)) > maxBytes {
			return nil, 0, spec.Errorf(spec.LimitExceeded, "edit %d would take the file over the limit of %d bytes", i+1, maxBytes)
		}
		content, places = bytes.ReplaceAll(content, e.Old, e.New), places+n
	}
	return content, places, nil
}

func noMatch(content, old []byte, number int) error {
	err := spec.Errorf(spec.EditNoMatch, "the old text of edit %d is not in the file", number)
	if bytes.Contains(content, bytes.ReplaceAll(old, []byte("\n"), []byte("\r\n"))) {
		return err.WithHint(`the file's lines end in \r\n; write the old and new text that way`)
	}
	return err
}

func lineAt(content []byte, offset int) int { return 1 + bytes.Count(content[:offset], []byte("\n")) }
