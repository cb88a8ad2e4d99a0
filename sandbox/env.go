package sandbox

import (
	"maps"
	"strings"

	"realm/internal/personal"
	"realm/sandbox/internal/layout"
)

// SetEnv changes the variables of commands that start from now on. own adds to
// Config.Env, and policy takes the place of the policy's.
func (s *Sandbox) SetEnv(own, policy map[string]string) {
	config := s.config
	config.Env, config.Policy.Env = maps.Clone(config.Env), policy
	maps.Copy(config.Env, own)
	s.changedEnv.Store(new(config.Environment()))
}

// environ returns the variables for a command that starts now.
func (s *Sandbox) environ() []string {
	if env := s.changedEnv.Load(); env != nil {
		return *env
	}
	return s.env
}

// overlay returns a copy of env with more set. PATH is put before env's own.
func overlay(env []string, more map[string]string) (list []string) {
	more = maps.Clone(more)
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if first, set := more[name]; !set {
			list = append(list, variable)
		} else if name == "PATH" {
			more[name] = first + ":" + value
		}
	}
	return append(list, layout.List(more)...)
}

// withSettings adds the settings that env leaves open. A locale is taken whole
// or not at all, and only where the system is the host's, which has its files.
func (s *Sandbox) withSettings(env []string, settings map[string]string) []string {
	more, chosen := map[string]string{"LANG": "C.UTF-8"}, s.config.Hosted != nil
	maps.Copy(more, settings)
	for _, variable := range env {
		name, _, _ := strings.Cut(variable, "=")
		delete(more, name)
		chosen = chosen || name == "LANG" || name == "LC_ALL"
	}
	if chosen || !s.config.Policy.OnHostSystem() {
		if maps.DeleteFunc(more, func(name, _ string) bool { return personal.IsLocale(name) }); !chosen {
			more["LANG"] = "C.UTF-8"
		}
	}
	return append(env, layout.List(more)...)
}
