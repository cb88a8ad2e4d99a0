// Package audit is a workspace's hash-chained log. The chain shows an edit or
// a removal; it has no key, so it does not stop the user's own account from
// rewriting the whole log. Nothing in a sandbox can reach it.
package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"realm/shim/tool"
)

const formatVersion = 1

// Place names one workspace's files in the audit folder.
type Place struct{ Dir, Key string }

// segment is the file whose first line has the number seq. No file is ever
// renamed, so a reader that follows the log cannot miss one.
func (p Place) segment(seq int64) string {
	return filepath.Join(p.Dir, fmt.Sprintf("%s.%012d.jsonl", p.Key, seq))
}

// segments lists the files, oldest first.
func (p Place) segments() []string {
	entries, _ := os.ReadDir(p.Dir)
	var paths []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, p.Key+".") && strings.HasSuffix(name, ".jsonl") {
			paths = append(paths, filepath.Join(p.Dir, name))
		}
	}
	return paths
}

// link is a line's place in the chain.
type link struct {
	seq  int64
	hash string
}

// The head file repeats the last link, since a chain alone cannot show that
// its end was cut off. It has one length, so that one write replaces it.
func (p Place) headPath() string { return filepath.Join(p.Dir, p.Key+".head") }

func (l link) text() []byte { return fmt.Appendf(nil, "%020d %s\n", l.seq, l.hash) }

func (p Place) head() (l link) {
	data, _ := os.ReadFile(p.headPath())
	if _, err := fmt.Sscanf(string(data), "%d %s", &l.seq, &l.hash); err != nil {
		return link{}
	}
	return l
}

const hashKey = `,"hash":"`

// seal returns the line's text, which ends with the hash of all before that key.
func seal(line *tool.AuditLine) (text []byte, hash string, err error) {
	body, err := json.Marshal(line)
	if err != nil {
		return nil, "", err
	}
	body = body[:len(body)-1]
	hash = Sum(body)
	return append(body, hashKey+hash+"\"}\n"...), hash, nil
}

// unseal parses a line with its line break, and reports whether its hash holds.
func unseal(text []byte) (line tool.AuditLine, sound bool) {
	at := bytes.LastIndex(text, []byte(hashKey))
	if json.Unmarshal(text, &line) != nil || at < 0 {
		return line, false
	}
	return line, string(text[at:]) == hashKey+Sum(text[:at])+"\"}\n"
}

// Sum returns the SHA-256 of data in hex.
func Sum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
