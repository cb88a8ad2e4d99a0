// Package narrow holds a request to an entry's methods and paths. It trusts
// no path, and assumes that the server will read one as eagerly as any does.
package narrow

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"realm/spec"
)

// ErrNoMatch is Judge's refusal of a plainly spelt request.
var ErrNoMatch = errors.New("no entry's methods and paths match it")

// Judge returns nil if any entry for to allows the request. unsafePath
// is spelt as it will be sent.
func Judge(entries []spec.EgressEntry, to spec.Endpoint, method, unsafePath string) error {
	path, unclear := ReadPath(unsafePath)
	refusal := ErrNoMatch
	for i, e := range entries {
		switch _, applies := spec.MatchEgress(entries[i:i+1], to); {
		case !applies:
		case e.Requests == nil:
			return nil
		case e.Methods != nil && !slices.Contains(e.Methods, method):
		case e.Paths == nil:
			return nil
		case unclear != nil:
			refusal = unclear
		case matches(e.Paths, path) && matches(e.Paths, withoutParameters(path)):
			return nil
		}
	}
	return refusal
}

func matches(globs []string, path string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, path) })
}

// withoutParameters reads a path as servlet containers do, which drop from
// each segment what follows a semicolon.
func withoutParameters(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	return strings.Join(segments, "/")
}

// ReadPath decodes a request's path. Servers differ in what they decode, merge
// and resolve, and in which order, so a path that leaves them any such choice
// is refused rather than cleaned.
func ReadPath(unsafePath string) (string, error) {
	path, err := url.PathUnescape(unsafePath)
	switch {
	case err != nil || !strings.HasPrefix(path, "/") || !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl):
		return "", errors.New("its path is malformed")
	// A server that normalizes Unicode turns the escaped characters here into plain dots, slashes and backslashes.
	case strings.Count(path, "/") != strings.Count(unsafePath, "/") || strings.ContainsAny(path, "\\?#\u2024\u2025\ufe52\ufe68\uff0e\uff0f\uff3c"):
		return "", errors.New("its path has an encoded slash or another separator")
	case isEncoded(path):
		return "", errors.New("its path is encoded twice")
	}
	segments := strings.Split(withoutParameters(path), "/")[1:]
	for i, segment := range segments {
		if strings.Trim(segment, ". ") == "" && (segment != "" || i < len(segments)-1) {
			return "", errors.New("its path has a dot segment or an empty one")
		}
	}
	return path, nil
}

func isEncoded(path string) bool {
	return slices.ContainsFunc(strings.Split(path, "%")[1:], func(after string) bool {
		// IIS also knows %u002e.
		after = strings.TrimPrefix(after, "u")
		return len(after) >= 2 && strings.Trim(after[:2], "0123456789abcdefABCDEF") == ""
	})
}
