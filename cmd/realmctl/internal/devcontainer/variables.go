package devcontainer

import (
	"maps"
	"path/filepath"
	"regexp"
	"strings"

	"realm/spec"
)

// variables are those of the file that do not depend on the image.
type variables struct{ root, id string }

// substitute replaces each ${KIND}, ${KIND:NAME} and ${KIND:NAME:DEFAULT} that
// value knows. The others may be a shell's.
func substitute(text string, value func(kind, name string, fallback *string) (string, bool)) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return regexp.MustCompile(`\$\{[^{}]*\}`).ReplaceAllStringFunc(text, func(whole string) string {
		kind, rest, _ := strings.Cut(whole[2:len(whole)-1], ":")
		var fallback *string
		name, given, ok := strings.Cut(rest, ":")
		if ok {
			fallback = &given
		}
		if replaced, known := value(kind, name, fallback); known {
			return replaced
		}
		return whole
	})
}

// expand takes each of the user's variables to be unset. unread names one that had no default.
func (v variables) expand(text string) (expanded, unread string) {
	expanded = substitute(text, func(kind, name string, fallback *string) (string, bool) {
		switch kind {
		case "localWorkspaceFolder", "containerWorkspaceFolder":
			return v.root, true
		case "localWorkspaceFolderBasename", "containerWorkspaceFolderBasename":
			return filepath.Base(v.root), true
		case "devcontainerId":
			return v.id, true
		case "localEnv", "env":
			if fallback != nil {
				return *fallback, true
			}
			unread = name
			return "", name != ""
		}
		return "", false
	})
	return expanded, unread
}

// Resolve fills in ${containerEnv:NAME}, given the image's variables.
func (p *Plan) Resolve(imageEnv map[string]string) {
	known := map[string]string{"PATH": strings.Join(spec.StandardPath(), ":")}
	maps.Copy(known, imageEnv)
	known["HOME"] = spec.Home
	resolve := func(text string, from map[string]string) string {
		return substitute(text, func(kind, name string, fallback *string) (string, bool) {
			value, set := from[name]
			if !set && fallback != nil {
				value = *fallback
			}
			return value, kind == "containerEnv"
		})
	}
	all := maps.Clone(known)
	for name, value := range p.containerEnv {
		all[name] = resolve(value, known)
	}
	for name, value := range p.Env {
		if own, ok := p.containerEnv[name]; ok && own == value {
			p.Env[name] = all[name]
		} else {
			p.Env[name] = resolve(value, all)
		}
	}
	for _, c := range p.Commands {
		for i := range c.Argv {
			c.Argv[i] = resolve(c.Argv[i], all)
		}
	}
}
