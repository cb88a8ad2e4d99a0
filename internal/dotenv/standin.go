package dotenv

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"realm/internal/redact"
	"realm/spec"
)

// MaxBytes bounds a file that gets a stand-in.
const MaxBytes = 256 << 10

// Host stands for any host that is not this machine. No resolver answers for it.
const Host = "stand-in.invalid"

// ending keeps the text from being that of a file which people commit, such as
// .env.example, so that git's id of it names a stand-in and nothing else.
const ending = "\n\n\n"

// Fate is what became of a value.
type Fate int

// The fates.
const (
	// Replaced values are stand-ins that work nowhere.
	Replaced Fate = iota
	// Kept values are real.
	Kept
	// Lent values are the stand-ins of the policy's secrets.
	Lent
)

// Variable is one name in a file.
type Variable struct {
	Name  string
	Fate  Fate
	shown string
}

// File is what commands see.
type File struct {
	Text      string
	Variables []Variable
}

// Names lists, each once, the variables of one fate.
func (f File) Names(fate Fate) (names []string) {
	seen := map[string]bool{}
	for _, v := range f.Variables {
		if v.Fate == fate && !seen[v.Name] {
			seen[v.Name], names = true, append(names, v.Name)
		}
	}
	return names
}

// StandIn applies a policy's envPass and secrets to a file's text. Applied to
// its own result, as in a fork, it changes nothing.
func StandIn(text string, policy *spec.Policy) (f File) {
	var out strings.Builder
	shown := map[string]string{}
	for _, a := range parse(text) {
		v, expanded := Variable{Name: a.name, Fate: Kept}, expand(a, shown)
		switch {
		case slices.ContainsFunc(policy.Secrets, func(s spec.Secret) bool { return s.Env == a.name }):
			v.Fate, a.value = Lent, token(a.name)
		case a.doubtful:
			v.Fate, a.value = Replaced, token(a.name)
		case slices.ContainsFunc(policy.EnvPass, func(glob string) bool { ok, _ := path.Match(glob, a.name); return ok }):
		case isPlain(a.name, expanded) && len(a.value) <= maxExpanded, isReference(a, shown):
		default:
			v.Fate, a.value = Replaced, standIn(a.name, expanded)
		}
		if v.shown = a.value; v.Fate == Kept {
			v.shown = expanded
		}
		shown[a.name], f.Variables = v.shown, append(f.Variables, v)
		out.WriteString(a.head + a.quote + a.value + a.quote + "\n")
	}
	f.Text = out.String() + ending
	return f
}

// maxExpanded keeps variables that name each other from doubling without end.
const maxExpanded = 4096

// expand fills in the variables that the file has set so far, as commands see them.
func expand(a assignment, shown map[string]string) string {
	if a.quote == "'" || len(a.value) > maxExpanded {
		return a.value
	}
	room := maxExpanded
	return shape().reference.ReplaceAllStringFunc(a.value, func(reference string) string {
		value, set := shown[strings.Trim(reference, "${}")]
		if room -= len(value); !set || room < 0 {
			return reference
		}
		return value
	})
}

// isReference holds for a value that only names another variable. A password may start with $ too.
func isReference(a assignment, shown map[string]string) bool {
	name := strings.Trim(a.value, "${}")
	_, set := shown[name]
	return shape().reference.FindString(a.value) == a.value && (set || a.value[1] == '{' && name == strings.ToUpper(name))
}

func token(name string) string { return spec.Secret{Env: name}.StandIn() }

// vendor matches the starts by which client libraries check a key before they use it.
var vendor = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:sk-|[spr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|SG\.)`)
})

// standIn has the kind of value, so that a program's checks pass. Of a key that
// has a fixed size, it also has the length.
func standIn(name, value string) string {
	s := shape()
	sum := sha256.Sum256([]byte(name))
	digits := strings.Repeat(hex.EncodeToString(sum[:]), 6)
	if u := parseURL(value); u != nil && u.Host != "" {
		return value[:strings.Index(value, "://")] + standInURL(name, u)
	}
	if m := s.hex.FindStringSubmatch(value); m != nil {
		return m[1] + digits[:len(m[2])]
	}
	if m := s.base64.FindStringSubmatch(value); m != nil {
		// The bits before the padding must be zero.
		return m[1] + digits[:len(m[2])-1] + "A" + m[3]
	}
	switch {
	case redact.EndsIn(name, "port"):
		return "10000"
	case s.uuid.MatchString(value):
		return "00000000-0000-4000-8000-" + digits[:12]
	case s.email.MatchString(value):
		return "user@" + Host
	case strings.Trim(value, "0123456789") == "":
		return "10000"
	case value[0] == '{' && strings.HasSuffix(value, "}"), value[0] == '[' && strings.HasSuffix(value, "]"):
		return value[:1] + value[len(value)-1:]
	case scheme().MatchString(value):
		// A URL that does not parse, as when its password has a #.
		return scheme().FindString(value) + Host
	case isHostName(name):
		return Host
	}
	return vendor().FindString(value) + token(name)
}

var scheme = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:jdbc:)?[a-z][a-z0-9+]{1,23}://`) })

// standInURL returns all from "://" on. A server on this machine keeps its
// place, since a test may start one there.
func standInURL(name string, u *url.URL) string {
	login, place := "", Host
	if u.User != nil {
		login = "user:" + token(name) + "@"
	}
	switch local := isLocalHost(u.Hostname()); {
	case local && u.User != nil && isPlainPath(u.Path):
		place = u.Host + u.Path
	case local:
		place = u.Host + "/" + token(name)
	case strings.Trim(u.Path, "/") != "":
		// A database's client wants a name there.
		place += "/stand-in"
	}
	return "://" + login + place
}
