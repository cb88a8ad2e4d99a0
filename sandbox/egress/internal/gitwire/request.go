// Package gitwire reads as much of git's HTTP protocol as it takes to tell a
// request of git's from any other, and what a push would change. It trusts no
// byte. gitprotocol-http(5) and gitprotocol-pack(5) describe the protocol.
package gitwire

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"

	"realm/sandbox/egress/internal/narrow"
)

// Kind is what a request asks of a repository.
type Kind int

// The kinds of request.
const (
	// Other is any request that is not git's.
	Other Kind = iota
	// Read lists refs or fetches objects.
	Read
	// Push changes refs.
	Push
	// LFS is a call of Git LFS's API.
	LFS
)

// Classify returns the kind of a request, and the path of its repository. It
// may replace the body with one that reads the same.
func Classify(r *http.Request) (kind Kind, repository string) {
	path, err := narrow.ReadPath(r.URL.EscapedPath())
	if err != nil || strings.Contains(path, ";") || r.Header.Get("Upgrade") != "" {
		return Other, ""
	}
	posts := func(service string) bool {
		return r.Method == http.MethodPost && r.URL.RawQuery == "" && strings.HasSuffix(path, "/"+service) &&
			strings.Join(r.Header["Content-Type"], ",") == "application/x-"+service+"-request" && opensWithPacket(r)
	}
	lists := r.URL.RawQuery == "service=git-upload-pack" || r.URL.RawQuery == "service=git-receive-pack"
	switch {
	case lists && r.Method == http.MethodGet && r.ContentLength == 0 && strings.HasSuffix(path, "/info/refs"):
		return Read, strings.TrimSuffix(path, "/info/refs")
	case posts("git-upload-pack"):
		return Read, strings.TrimSuffix(path, "/git-upload-pack")
	case posts("git-receive-pack"):
		return Push, strings.TrimSuffix(path, "/git-receive-pack")
	}
	if before, _, ok := strings.Cut(path, ".git/info/lfs/"); ok && strings.HasPrefix(r.Header.Get("Accept"), "application/vnd.git-lfs") {
		return LFS, before + ".git"
	}
	return Other, ""
}

// opensWithPacket keeps out a call of a forge's API whose last segment is named
// after a service: many read JSON whatever type the request claims.
func opensWithPacket(r *http.Request) bool {
	body, restore := peek(r)
	defer restore()
	if r.Header.Get("Content-Encoding") == "gzip" {
		var err error
		if body, err = gzip.NewReader(body); err != nil {
			return false
		}
	}
	_, err := readPacket(body)
	return err == nil
}

// peek returns a reader of the first MaxCommandBytes of the body. restore puts back what was read from it.
func peek(r *http.Request) (body io.Reader, restore func()) {
	var seen bytes.Buffer
	rest := r.Body
	return io.TeeReader(io.LimitReader(rest, MaxCommandBytes), &seen), func() {
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(&seen, rest), rest}
	}
}

// IsAnswer reports whether a response is one that a git server gives.
func IsAnswer(header http.Header) bool {
	return strings.HasPrefix(header.Get("Content-Type"), "application/x-git-")
}
