package spec

import (
	"cmp"
	"net"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// GitGrant lets git reach one host with the user's own credentials, which stay
// outside the sandbox.
type GitGrant struct {
	Host string `json:"host"`
	// Port of 0 means 443 for HTTPS, and for ssh 22 or what the user's ssh
	// config says. Any other is the one port for both.
	Port int `json:"port,omitempty"`
	// Push lists globs of the refs that may be pushed. With any, only git's own
	// requests over HTTPS get a credential.
	Push []string `json:"push,omitempty"`
	// Private lets the name resolve to an address that is not public.
	Private bool `json:"private,omitempty"`
}

// ParseGitGrant reads HOST or HOST:PORT as a user types it.
func ParseGitGrant(text string, push []string) (GitGrant, error) {
	g := GitGrant{Host: text, Push: push}
	if host, number, err := net.SplitHostPort(text); err == nil {
		port, _ := strconv.Atoi(number)
		g.Host, g.Port = host, cmp.Or(port, -1)
	}
	if checkGit("", GitGrant{Host: g.Host, Port: g.Port}) != nil {
		return g, Errorf(SchemaInvalid, "%.300q is not HOST or HOST:PORT: the host must be one DNS name or IP address, with no scheme, user or path", text).
			WithHint("write it as git.example.com or git.example.com:2222")
	}
	g.Host = foldHost(g.Host)
	return g, each("--push", push, checkRefGlob)
}

// String returns the grant's host as ParseGitGrant reads it.
func (g GitGrant) String() string {
	if g.Port == 0 {
		return foldHost(g.Host)
	}
	return Endpoint{foldHost(g.Host), g.Port}.String()
}

func checkGit(key string, g GitGrant) error {
	if !isName(g.Host) && !isAddress(g.Host) {
		return invalid(key+".host", "must be a DNS name of two or more labels or a canonical IP address, with no scheme, user, port or path")
	}
	return cmp.Or(checkRange(key+".port", g.Port, 0, 65535), each(key+".push", g.Push, checkRefGlob))
}

func checkRefGlob(key, glob string) error {
	if glob == "" || strings.ContainsAny(glob, " :\x00\n") || !doublestar.ValidatePattern(glob) {
		return invalid(key, "must be a glob of refs, such as agent/* or refs/heads/fix-*")
	}
	return nil
}
