package spec

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Secret is a key that commands can use and cannot read. Its value comes from
// exactly one of File, Command and FromEnv.
type Secret struct {
	// Env is the variable that holds the stand-in inside.
	Env string `json:"env"`
	// Hosts are each HOST, for any port that is allowed, or HOST:PORT. They
	// allow nothing themselves.
	Hosts   []string      `json:"hosts"`
	File    string        `json:"file,omitempty"`
	Command SecretCommand `json:"command,omitempty"`
	FromEnv string        `json:"fromEnv,omitempty"`
}

// SecretCommand is a program and its arguments. A policy may also give one
// string, which is a script for /bin/sh.
type SecretCommand []string

// UnmarshalJSON reads either form.
func (c *SecretCommand) UnmarshalJSON(data []byte) error {
	var script string
	if json.Unmarshal(data, &script) == nil && script != "" {
		*c = SecretCommand{"/bin/sh", "-c", script}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(c))
}

// StandIn returns what commands see. It is no secret: it works only through the
// session's proxy. It is the same in every session, so a program may save it.
func (s Secret) StandIn() string {
	sum := sha256.Sum256([]byte(s.Env))
	return fmt.Sprintf("realm-stand-in-%x", sum[:12])
}

// HostsInclude reports whether hosts, spelt as a secret's, include an endpoint.
func HostsInclude(hosts []string, to Endpoint) bool {
	return slices.ContainsFunc(hosts, func(host string) bool {
		e, ok := secretHost(host)
		e.Port = cmp.Or(e.Port, to.Port)
		return ok && e.includes(to)
	})
}

// secretHost leaves the port 0 where text has none.
func secretHost(text string) (EgressEntry, bool) {
	if isPattern(text) {
		return EgressEntry{Host: text}, true
	}
	e, err := ParseEgressEntry(text)
	return e, err == nil
}

func isVariable(name string) bool {
	return name != "" && strings.Trim(name, letters+digits+"_") == "" && !strings.Contains(digits, name[:1])
}

func (p *Policy) checkSecrets() error {
	named := map[string]bool{}
	return each("secrets", p.Secrets, func(key string, s Secret) error {
		if _, literal := p.Env[s.Env]; literal || named[s.Env] {
			return invalid(key+".env", "is also set by env or by another secret")
		}
		named[s.Env] = true
		return s.check(key)
	})
}

func (s Secret) check(key string) error {
	const variableRule = "must be a variable's name, such as API_KEY"
	sources := slices.DeleteFunc([]bool{s.File != "", s.Command != nil, s.FromEnv != ""}, func(given bool) bool { return !given })
	switch {
	case !isVariable(s.Env):
		return invalid(key+".env", variableRule)
	case len(s.Hosts) == 0:
		return invalid(key+".hosts", "must name a host that the value may be sent to")
	case len(sources) != 1:
		return invalid(key, "needs exactly one of file, command and fromEnv")
	case s.FromEnv != "" && !isVariable(s.FromEnv):
		return invalid(key+".fromEnv", variableRule)
	case s.Command != nil && (len(s.Command) == 0 || s.Command[0] == "" || strings.ContainsRune(strings.Join(s.Command, ""), 0)):
		return invalid(key+".command", `must be a program and its arguments, such as ["pass", "show", "api-key"]`)
	case s.Command != nil && strings.Contains(s.Command[0], "/") && !filepath.IsAbs(s.Command[0]):
		return invalid(key+".command[0]", "must be a program's name or an absolute path (~ and $HOME are not expanded)")
	}
	return cmp.Or(checkPath(key+".file", cmp.Or(s.File, "/")), each(key+".hosts", s.Hosts, checkSecretHost))
}

func checkSecretHost(key, host string) error {
	if _, ok := secretHost(host); !ok {
		return invalid(key, "must be a host as in egressAllow, with :PORT or without, and no scheme or path")
	}
	return nil
}

// CheckSecrets refuses a value that commands could read, and a command that
// they could rewrite. shown lists the host folders that the sandbox has, and
// writable those of them that commands can write, all free of links.
func CheckSecrets(secrets []Secret, shown, writable []string) error {
	for i, s := range secrets {
		for _, dir := range shown {
			if s.File != "" && Reaches(dir, s.File) {
				return Errorf(PolicyDenied, "secrets[%d].file lies in %s, which commands can see", i, dir).
					WithHint("move the file out of the workspace and the mounts, for example beside the policy")
			}
		}
		for _, dir := range writable {
			if slices.ContainsFunc(s.Command.paths(), func(path string) bool { return Reaches(dir, path) }) {
				return Errorf(PolicyDenied, "secrets[%d].command names a path in %s, which commands can write", i, dir).
					WithHint("move the program or file out of the workspace and the writable mounts, for example beside the policy")
			}
		}
	}
	return nil
}

// paths finds the absolute paths that a command plainly names, as an argument
// or as a word of a script. It catches a mistake, and is no shell.
func (c SecretCommand) paths() []string {
	home := os.Getenv("HOME") + "/"
	expand := strings.NewReplacer("~/", home, "$HOME/", home, "${HOME}/", home).Replace
	words := slices.Clone(c)
	for _, arg := range c {
		words = append(words, strings.FieldsFunc(expand(arg), func(r rune) bool { return strings.ContainsRune(" \t\n'\"`=;&|<>()", r) })...)
	}
	return slices.DeleteFunc(words, func(word string) bool { return !filepath.IsAbs(word) })
}
