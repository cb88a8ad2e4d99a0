package signing

import (
	"bytes"
	"strings"
)

// MaxCommitBytes bounds a commit's headers and message.
const MaxCommitBytes = 1 << 20

// isCommit reports whether data is a commit object as git writes one. Nothing
// else that git signs starts with "tree", so the signature cannot pass for a
// tag's or a push's. Text with no NUL cannot double as an archive or a program.
func isCommit(unsafeData []byte) bool {
	header, _, ended := bytes.Cut(unsafeData, []byte("\n\n"))
	if !ended || bytes.IndexByte(unsafeData, 0) >= 0 {
		return false
	}
	lines := strings.Split(string(header), "\n")
	take := func(name string, valid func(string) bool) bool {
		value, ok := strings.CutPrefix(append(lines, "")[0], name+" ")
		if ok = ok && valid(value); ok {
			lines = lines[1:]
		}
		return ok
	}
	if !take("tree", isObjectID) {
		return false
	}
	for take("parent", isObjectID) {
	}
	// What may follow, such as encoding and mergetag, is as free as the message.
	return take("author", isIdentity) && take("committer", isIdentity)
}

func isObjectID(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// isIdentity takes "NAME <EMAIL> SECONDS ZONE".
func isIdentity(s string) bool {
	who, when, _ := strings.Cut(s, "> ")
	seconds, zone, _ := strings.Cut(when, " ")
	digits := func(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
	return strings.Count(who, "<") == 1 && digits(seconds) && len(zone) == 5 && strings.Contains("+-", zone[:1]) && digits(zone[1:])
}
