package gitdir

import (
	"errors"
	"fmt"
	"strings"
)

// MaxConfigBytes holds some tens of thousands of branches.
const MaxConfigBytes = 8 << 20

// Setting is one line of a config file. Section and Name are in lower case.
type Setting struct {
	Section, Subsection, Name, Value string
	// HasSubsection tells [a ""] from [a].
	HasSubsection bool
}

func splitKey(key string) (s Setting) {
	dot := strings.LastIndexByte(key, '.')
	s.Section, s.Subsection, s.HasSubsection = strings.Cut(key[:max(dot, 0)], ".")
	s.Name = strings.ToLower(key[dot+1:])
	return s
}

// Key returns the name that `git config` takes.
func (s Setting) Key() string {
	if s.hasSubsection() {
		return s.Section + "." + s.Subsection + "." + s.Name
	}
	return strings.TrimPrefix(s.Section+"."+s.Name, ".")
}

func (s Setting) hasSubsection() bool { return s.HasSubsection || s.Subsection != "" }

// Config is a config file's settings, in order.
type Config []Setting

// Get returns the last value of a key that has no subsection.
func (c Config) Get(section, name string) (value string) {
	for _, s := range c {
		if s.Section == section && !s.hasSubsection() && s.Name == name {
			value = s.Value
		}
	}
	return value
}

// Bytes writes the settings in a form that has only one reading.
func (c Config) Bytes() []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	var text []byte
	for i, s := range c {
		switch {
		case i > 0 && s.Section == c[i-1].Section && s.Subsection == c[i-1].Subsection && s.hasSubsection() == c[i-1].hasSubsection():
		case !s.hasSubsection():
			text = fmt.Appendf(text, "[%s]\n", s.Section)
		default:
			text = fmt.Appendf(text, "[%s \"%s\"]\n", s.Section, quote(s.Subsection))
		}
		text = fmt.Appendf(text, "\t%s = \"%s\"\n", s.Name, quote(s.Value))
	}
	return text
}

var errConfig = errors.New("not a valid git config file")

// ParseConfig reads the syntax of git-config(1). With an error it still returns
// the settings before it.
//
// A setting that git sees and this does not would be one that runs unchecked,
// and the Go libraries each read a slightly different language. A test
// compares this with git itself.
func ParseConfig(data []byte) (Config, error) {
	p := parser{strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")}
	var (
		config Config
		// header holds what the keys of the current section share.
		header Setting
		cut    bool
	)
	for ok := true; ok; {
		switch p.skip(blank + "\n"); {
		case p.rest == "":
			return config, nil
		case p.take("#") || p.take(";"):
			_, p.rest, _ = strings.Cut(p.rest, "\n")
		case p.take("["):
			var prefix string
			prefix, ok = p.section()
			// Git's readers see a key as a C string, so a NUL in a subsection ends
			// the whole key, and can make it another one.
			prefix, _, cut = strings.Cut(prefix, "\x00")
			header = splitKey(prefix)
		case strings.Contains(letters, p.rest[:1]):
			s := header
			if s.Name, s.Value, ok = p.setting(); cut {
				s.Name = header.Name
			}
			if s.Value, _, _ = strings.Cut(s.Value, "\x00"); ok {
				config = append(config, s)
			}
		default:
			ok = false
		}
	}
	return config, errConfig
}

const (
	blank   = " \t\r"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	keyword = letters + "0123456789-"
)

type parser struct{ rest string }

func (p *parser) skip(set string) string {
	before := p.rest
	p.rest = strings.TrimLeft(p.rest, set)
	return before[:len(before)-len(p.rest)]
}

func (p *parser) take(prefix string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, prefix)
	return ok
}

// next reads the end of the file as the end of a line.
func (p *parser) next() byte {
	if p.rest == "" {
		return '\n'
	}
	c := p.rest[0]
	p.rest = p.rest[1:]
	return c
}

// section returns what the keys below a header start with.
func (p *parser) section() (prefix string, ok bool) {
	name := []byte(strings.ToLower(p.skip(keyword + ".")))
	if p.take("]") {
		return string(name) + ".", len(name) > 0
	}
	if p.skip(blank) == "" || !p.take(`"`) {
		return "", false
	}
	for name = append(name, '.'); !p.take(`"`); {
		p.take(`\`)
		c := p.next()
		if c == '\n' {
			return "", false
		}
		name = append(name, c)
	}
	return string(name) + ".", p.take("]")
}

func (p *parser) setting() (name, value string, ok bool) {
	name = strings.ToLower(p.skip(keyword))
	if p.skip(" \t"); !p.take("=") {
		return name, "true", p.next() == '\n'
	}
	var text []byte
	// end leaves out the blanks that have nothing after them yet.
	for end, quoted := 0, false; ; {
		switch c := p.next(); {
		case c == '\n':
			return name, string(text[:end]), !quoted
		case !quoted && (c == '#' || c == ';'):
			_, p.rest, _ = strings.Cut(p.rest, "\n")
			return name, string(text[:end]), true
		case !quoted && strings.IndexByte(blank, c) >= 0:
			if len(text) > 0 {
				text = append(text, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c != '\\':
			text = append(text, c)
		case p.rest != "" && !p.take("\n"):
			escape := strings.IndexByte(`tbn\"`, p.next())
			if escape < 0 {
				return "", "", false
			}
			text = append(text, "\t\b\n\\\""[escape])
		}
		end = len(text)
	}
}
