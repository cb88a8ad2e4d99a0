package imagestore

import (
	"iter"
	"strings"
)

// Readings yields each way to split a local image's PATH or PATH:TAG, longest path
// first. Either part may have colons, so the path may end at any of them.
func Readings(name string) iter.Seq2[string, string] {
	return func(yield func(path, tag string) bool) {
		for at := len(name); at > 0; at = strings.LastIndexByte(name[:at], ':') {
			if !yield(name[:at], strings.TrimPrefix(name[at:], ":")) {
				return
			}
		}
	}
}
