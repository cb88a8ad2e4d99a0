package spec

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
)

// Grants is the part of a policy that a user can give to a live session, and
// take back. Its keys are the policy's. No method changes its receiver.
//
// An entry is named by its host and port, or a mount by its target, whatever
// its options are.
type Grants struct {
	EgressAllow []EgressEntry     `json:"egressAllow,omitempty"`
	HostPorts   []int             `json:"hostPorts,omitempty"`
	Mounts      []Mount           `json:"mounts,omitempty"`
	Git         []GitGrant        `json:"git,omitempty"`
	Sign        bool              `json:"sign,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
}

// Granted returns that part of the policy.
func (p *Policy) Granted() Grants {
	return Grants{p.EgressAllow, p.HostPorts, p.Mounts, p.Git, p.Sign, p.Env}
}

// With returns a copy of the policy that has g in place of its own grants.
func (p *Policy) With(g Grants) *Policy {
	c := *p
	c.EgressAllow, c.HostPorts, c.Mounts, c.Git, c.Sign, c.Env = g.EgressAllow, g.HostPorts, g.Mounts, g.Git, g.Sign, g.Env
	return &c
}

// Check applies the rules of a policy file.
func (g Grants) Check() error { return new(DefaultPolicy()).With(g).check() }

// Len counts the entries.
func (g Grants) Len() int {
	n := len(g.EgressAllow) + len(g.HostPorts) + len(g.Mounts) + len(g.Git) + len(g.Env)
	if g.Sign {
		n++
	}
	return n
}

// Plus adds entries. A mount, git host or variable replaces one of its name.
func (g Grants) Plus(more Grants) Grants {
	for _, e := range more.EgressAllow {
		if !GrantsEgress(g.EgressAllow, e) {
			g.EgressAllow = append(slices.Clip(g.EgressAllow), e)
		}
	}
	g.HostPorts = put(g.HostPorts, more.HostPorts, portName)
	g.Mounts = put(g.Mounts, more.Mounts, Mount.Inside)
	g.Git = put(g.Git, more.Git, GitGrant.String)
	g.Sign = g.Sign || more.Sign
	if len(more.Env) > 0 {
		env := map[string]string{}
		maps.Copy(env, g.Env)
		maps.Copy(env, more.Env)
		g.Env = env
	}
	return g
}

// Minus leaves out every entry that has the name of one in less.
func (g Grants) Minus(less Grants) Grants {
	g.EgressAllow = drop(g.EgressAllow, less.EgressAllow, EgressEntry.Endpoint)
	g.HostPorts = drop(g.HostPorts, less.HostPorts, portName)
	g.Mounts = drop(g.Mounts, less.Mounts, Mount.Inside)
	g.Git = drop(g.Git, less.Git, GitGrant.String)
	g.Sign = g.Sign && !less.Sign
	g.Env = maps.Clone(g.Env)
	for name := range less.Env {
		delete(g.Env, name)
	}
	return g
}

// Beyond returns the entries that would change what have grants.
func (g Grants) Beyond(have Grants) Grants {
	g.EgressAllow = without(g.EgressAllow, func(e EgressEntry) bool { return GrantsEgress(have.EgressAllow, e) })
	g.HostPorts = drop(g.HostPorts, have.HostPorts, portName)
	g.Mounts = drop(g.Mounts, have.Mounts, func(m Mount) Mount { return Mount{Resolve(m.Source), m.Inside(), m.Writable} })
	g.Git = without(g.Git, func(a GitGrant) bool {
		return slices.ContainsFunc(have.Git, func(b GitGrant) bool {
			return a.String() == b.String() && a.Private == b.Private && slices.Equal(a.Push, b.Push)
		})
	})
	g.Sign = g.Sign && !have.Sign
	g.Env = maps.Clone(g.Env)
	maps.DeleteFunc(g.Env, func(name, value string) bool {
		had, ok := have.Env[name]
		return ok && had == value
	})
	return g
}

// Inside returns where the sandbox shows the mount.
func (m Mount) Inside() string { return filepath.Clean(cmp.Or(m.Target, m.Source)) }

func portName(port int) int { return port }

// put keeps the place of the first entry of each name, and drops any others.
func put[T any, N comparable](list, more []T, name func(T) N) []T {
	for _, item := range more {
		same := func(old T) bool { return name(old) == name(item) }
		at := slices.IndexFunc(list, same)
		if list = without(list, same); at < 0 {
			at = len(list)
		}
		list = slices.Insert(list, at, item)
	}
	return list
}

func drop[T any, N comparable](list, less []T, name func(T) N) []T {
	names := map[N]bool{}
	for _, item := range less {
		names[name(item)] = true
	}
	return without(list, func(item T) bool { return names[name(item)] })
}

func without[T any](list []T, unwanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), unwanted)
}
