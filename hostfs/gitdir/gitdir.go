// Package gitdir reads a repository's files without running git, which would
// obey them. It trusts none of them: sizes are bounded, and an object counts
// only if it has the hash that it is stored under.
package gitdir

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
)

// Folder is a git folder. Names are relative to it.
type Folder interface {
	// Open refuses all but a regular file, without blocking.
	Open(name string) (*os.File, error)
	// List returns the names in a folder, and none if it is not one.
	List(name string) []string
}

// IsGitDir reports whether a folder is a git folder, given its name and a test
// for its entries. One that has lost its HEAD still serves its linked worktrees.
func IsGitDir(name string, has func(entry string) bool) bool {
	if name == ".git" {
		return true
	}
	head := has("HEAD")
	return head && has("commondir") || has("objects") && has("refs") && (head || has("worktrees"))
}

// ID is an object's hash, as raw bytes: SHA-1 or SHA-256, by its length.
type ID string

var hashSizes = []int{sha1.Size, sha256.Size}

// String returns the hash as git prints it.
func (id ID) String() string { return hex.EncodeToString([]byte(id)) }

// ParseID reads a hash as git prints it, and returns "" for any other text.
func ParseID(text string) ID {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != sha1.Size && len(raw) != sha256.Size {
		return ""
	}
	return ID(raw)
}

// Read returns a file of at most limit bytes.
func Read(dir Folder, name string, limit int64) ([]byte, error) {
	f, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > limit {
		return nil, fmt.Errorf("%s is over %d bytes", name, limit)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(f, data)
	return data, err
}

// IsBlob reports whether content is the blob that id names.
func (id ID) IsBlob(content []byte) bool { return id == hashObject("blob", content, len(id)) }

func hashObject(kind string, content []byte, size int) ID {
	h := sha1.New()
	if size == sha256.Size {
		h = sha256.New()
	}
	fmt.Fprintf(h, "%s %d\x00", kind, len(content))
	h.Write(content)
	return ID(h.Sum(nil))
}

// BlobIDs returns a blob's id in hex, by each of git's hashes.
func BlobIDs(content []byte) []string {
	return []string{hashObject("blob", content, sha1.Size).String(), hashObject("blob", content, sha256.Size).String()}
}
