package spec

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
)

// Requests narrows an entry to some HTTP requests. A list that is left out
// allows all. It is held by a pointer so that entries stay comparable.
type Requests struct {
	Methods []string `json:"methods,omitempty"`
	// Paths are globs over the decoded path, without its query.
	Paths []string `json:"paths,omitempty"`
}

// Describe spells the requests out, as in "GET, HEAD of /v1/**".
func (r *Requests) Describe() string {
	if r == nil {
		return "any request"
	}
	methods := cmp.Or(strings.Join(r.Methods, ", "), "any method")
	if r.Paths == nil {
		return methods
	}
	return methods + " of " + strings.Join(r.Paths, ", ")
}

func (r *Requests) check(key string) error {
	switch {
	case r == nil:
		return nil
	case r.Methods != nil && len(r.Methods) == 0:
		return invalid(key+".methods", "must name a method; leave it out to allow all")
	case r.Paths != nil && len(r.Paths) == 0:
		return invalid(key+".paths", "must hold a glob; leave it out to allow all")
	}
	return cmp.Or(each(key+".methods", r.Methods, checkMethod), each(key+".paths", r.Paths, checkPathGlob))
}

func checkMethod(key, method string) error {
	if method == "" || strings.Trim(method, letters[26:]+"-") != "" {
		return invalid(key, "must be an HTTP method in capitals, such as GET")
	}
	return nil
}

func checkPathGlob(key, glob string) error {
	if !strings.HasPrefix(glob, "/") || strings.ContainsFunc(glob, unicode.IsControl) || !doublestar.ValidatePattern(glob) {
		return invalid(key, "must be a glob that starts with a slash, such as /v1/messages or /repos/me/**")
	}
	return nil
}
