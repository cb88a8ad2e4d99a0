// Package cause reads from a failed command's last words what it could not
// reach. Reads and failed lookups never pass through Realm, so those words are
// all that it has. They are the command's own, and serve only to choose notices.
package cause

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"realm/spec"
)

// Tool is the call by which a client that has the output asks about its Clues.
// It is no part of the public API.
const Tool = "why_failed"

// TailBytes is how much of the end of each stream is read.
const TailBytes = 16 << 10

// maxClues of each kind are kept, the last ones.
const maxClues = 16

// Clues are the names on the lines that report an error.
type Clues struct {
	// Denied, Missing and ReadOnly are paths, absolute or not.
	Denied   []string `json:"denied,omitempty"`
	Missing  []string `json:"missing,omitempty"`
	ReadOnly []string `json:"readOnly,omitempty"`
	Programs []string `json:"programs,omitempty"`
	// Ports refused a connection on loopback.
	Ports []int `json:"ports,omitempty"`
	// Apt says that an install of Packages failed, and Sudo that becoming root did.
	Apt      bool     `json:"apt,omitempty"`
	Sudo     bool     `json:"sudo,omitempty"`
	Packages []string `json:"packages,omitempty"`
}

// Answer is Tool's value.
type Answer struct {
	Notices []spec.Notice `json:"notices"`
}

// Empty reports whether there is nothing to ask about.
func (c Clues) Empty() bool {
	return len(c.Denied)+len(c.Missing)+len(c.ReadOnly)+len(c.Programs)+len(c.Ports) == 0 && !c.Apt && !c.Sudo
}

type patterns struct{ colour, route, denied, missing, readOnly, refused, program, port, host *regexp.Regexp }

var compiled = sync.OnceValue(func() patterns {
	return patterns{
		colour:   regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`),
		route:    regexp.MustCompile(`\b(?:GET|POST|PUT|PATCH|DELETE|404)\b`),
		denied:   regexp.MustCompile(`(?i)permission denied|EACCES|AccessDenied`),
		missing:  regexp.MustCompile(`(?i)no such file|ENOENT|NoSuchFile|not found|does not exist|cannot find|could not find`),
		readOnly: regexp.MustCompile(`(?i)read-only file system|EROFS`),
		refused:  regexp.MustCompile(`(?i)connection refused|ECONNREFUSED|(?:failed|could not|couldn't) (?:to )?connect`),
		program:  regexp.MustCompile(`([\w.+-]+)"?: (?:command )?not found|spawn(?:Sync)? ([\w.+-]+) ENOENT|exec: "([\w.+-]+)": executable|(?:env|make(?:\[\d+\])?): ['‘]?([\w.+-]+)['’]?: No such file`),
		port:     regexp.MustCompile(`(?:localhost|127\.0\.0\.1|::1)[\])"',]*(?::|,? port[ =])(\d{2,5})\b`),
		host:     regexp.MustCompile(`[\w-]+(?:\.[\w-]+)+`),
	}
})

// Read finds the clues in the end of a command's output.
func Read(tail string) (c Clues) {
	tail = c.readInstall(tail)
	// Most failures are a test's, and need not wait for the patterns to compile.
	lower := strings.ToLower(tail)
	if !slices.ContainsFunc([]string{"denied", "eacces", "no such", "nosuch", "enoent", "found", "exist", "find", "read-only", "erofs", "conn"}, func(word string) bool { return strings.Contains(lower, word) }) {
		return c
	}
	p := compiled()
	for line := range strings.Lines(p.colour.ReplaceAllString(tail, "")) {
		switch {
		case p.route.MatchString(line):
		case p.denied.MatchString(line):
			c.Denied = add(c.Denied, paths(line)...)
		case p.readOnly.MatchString(line):
			c.ReadOnly = add(c.ReadOnly, paths(line)...)
		case p.missing.MatchString(line):
			if m := p.program.FindStringSubmatchIndex(line); m != nil && (m[2] <= 0 || line[m[2]-1] != '/') {
				c.Programs = add(c.Programs, string(p.program.ExpandString(nil, "$1$2$3$4", line, m)))
			} else {
				c.Missing = add(c.Missing, paths(line)...)
			}
		case p.refused.MatchString(line):
			for _, m := range p.port.FindAllStringSubmatch(line, -1) {
				port, _ := strconv.Atoi(m[1])
				c.Ports = add(c.Ports, port)
			}
		}
	}
	return c
}

func add[T comparable](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list[max(0, len(list)-maxClues):]
}

// paths returns the words that could be paths.
func paths(line string) (words []string) {
	line = strings.ToValidUTF8(line, " ")
	isQuote := func(r rune) bool { return strings.ContainsRune("\"'`‘’", r) }
	parts := func(r rune) bool { return r <= ' ' || isQuote(r) || strings.ContainsRune(":,;()[]<>", r) }
	all := strings.FieldsFunc(line, parts)
	// A name with a space or a bracket is taken whole where it stands in quotes.
	between := strings.FieldsFunc(" "+line+" ", isQuote)
	for _, quoted := range between[min(1, len(between)-1) : len(between)-1] {
		if strings.ContainsFunc(quoted, parts) && !parts(rune(quoted[0])) && !strings.HasSuffix(quoted, " ") && !strings.ContainsFunc(quoted, unicode.IsControl) {
			all = append(all, quoted)
		}
	}
	for _, word := range all {
		if word = strings.TrimRight(word, "."); len(word) < 1024 && !strings.HasPrefix(word, "//") && strings.ContainsAny(word, "/._") {
			words = append(words, word)
		}
	}
	return words
}

// KindStandIn is that of the notice that a stand-in was read.
const KindStandIn = "stand-in"

// Order puts first what the output points to, and last what it does not. If it
// points to a hidden file, a refused host that it does not name is left out:
// that was an update check or the like, and is still in the audit log.
func Order(found, notices []spec.Notice, tail string) []spec.Notice {
	const unrelated = 3
	rank := func(n spec.Notice) int {
		switch {
		case n.Kind == KindStandIn:
			return 2
		case n.Kind != "egress":
			return 0
		case strings.Contains(tail, compiled().host.FindString(n.Message)):
			return 1
		}
		return unrelated
	}
	notices = append([]spec.Notice{}, notices...)
	slices.SortStableFunc(notices, func(a, b spec.Notice) int { return rank(a) - rank(b) })
	if slices.ContainsFunc(found, func(n spec.Notice) bool { return n.Kind == "credential" }) {
		notices = slices.DeleteFunc(notices, func(n spec.Notice) bool { return rank(n) == unrelated })
	}
	// The gate's own word on a path is the more exact.
	found = slices.DeleteFunc(slices.Clone(found), func(f spec.Notice) bool {
		subject, _, _ := strings.Cut(f.Message, " ")
		return subject[0] == '"' && slices.ContainsFunc(notices, func(n spec.Notice) bool { return strings.Contains(n.Message, subject) })
	})
	return slices.Insert(notices, 0, found...)
}

// Tail keeps the end of a stream.
type Tail struct{ kept []byte }

func (t *Tail) Write(p []byte) (int, error) {
	end := p[max(0, len(p)-TailBytes):]
	if len(t.kept)+len(end) > 2*TailBytes {
		t.kept = append(t.kept[:0], t.kept[len(t.kept)-TailBytes+len(end):]...)
	}
	t.kept = append(t.kept, end...)
	return len(p), nil
}

func (t *Tail) String() string { return End(string(t.kept)) }

// End returns as much of a stream as Read should get.
func End(output string) string { return output[max(0, len(output)-TailBytes):] + "\n" }
