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
}

// Key returns the name that `git config` takes.
func (s Setting) Key() string {
	if s.Subsection == "" {
		return s.Section + "." + s.Name
	}
	return s.Section + "." + s.Subsection + "." + s.Name
}

// Config is a config file's settings, in order.
type Config []Setting

// Get returns the last value of a key that has no subsection.
func (c Config) Get(section, name string) (value string) {
	for _, s := range c {
		if s.Section == section && s.Subsection == "" && s.Name == name {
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
		case i > 0 && s.Section == c[i-1].Section && s.Subsection == c[i-1].Subsection:
		case s.Subsection == "":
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
	if strings.Contains(p.rest, "\x00") {
		return nil, errConfig
	}
	var (
		config Config
		s      Setting
	)
	for ok := true; ok; {
		switch p.skip(blank + "\n"); {
		case p.rest == "":
			return config, nil
		case p.take("#") || p.take(";"):
			_, p.rest, _ = strings.Cut(p.rest, "\n")
		case p.take("["):
			s.Section, s.Subsection, ok = p.section()
		case strings.Contains(letters, p.rest[:1]):
			if s.Name, s.Value, ok = p.setting(); ok {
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

func (p *parser) section() (section, subsection string, ok bool) {
	section, subsection, dotted := strings.Cut(strings.ToLower(p.skip(keyword+".")), ".")
	if p.take("]") {
		return section, subsection, section != "" && dotted == (subsection != "")
	}
	if p.skip(blank) == "" || !p.take(`"`) {
		return "", "", false
	}
	name := []byte(subsection)
	if dotted {
		name = append(name, '.')
	}
	for !p.take(`"`) {
		p.take(`\`)
		c := p.next()
		if c == '\n' {
			return "", "", false
		}
		name = append(name, c)
	}
	return section, string(name), p.take("]") && section != "" && len(name) > 0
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
