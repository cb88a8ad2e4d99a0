package sandbox

import (
	"maps"
	"slices"
)

// SetEnv changes the variables of commands that start from now on. own adds to
// Config.Env, and policy takes the place of the policy's.
func (s *Sandbox) SetEnv(own, policy map[string]string) {
	config := s.config
	config.Env, config.Policy.Env = maps.Clone(config.Env), policy
	maps.Copy(config.Env, own)
	if config.Hosted != nil {
		s.changedEnv.Store(new(config.Hosted.environment(config)))
		return
	}
	id := identify(&config.Pin)
	userName, _ := names(id)
	s.changedEnv.Store(new(listOf(config.environment(id, userName))))
}

// environ returns the variables for a command that starts now.
func (s *Sandbox) environ() []string {
	if env := s.changedEnv.Load(); env != nil {
		return *env
	}
	return s.env
}

func listOf(env map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}
