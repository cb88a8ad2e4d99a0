package policyfile

import (
	"errors"
	"maps"
	"slices"

	"realm/spec"
)

// SetGrants makes doc give a workspace the grants in want, and touches only
// the keys that differ.
//
// Hosts go to the list that decides for the workspace, which may be the shared
// one. All else goes to the workspace's own entry. A list there replaces the
// shared one, so it is written whole, with what the workspace had inherited.
func SetGrants(doc *Object, file *spec.PolicyFile, workspace string, want spec.Grants) (err error) {
	policy := file.For(workspace)
	have := policy.Granted()
	added, removed := want.Beyond(have), have.Minus(want)
	own := func(differs bool, key string, value any) {
		if differs {
			err = errors.Join(err, Entry(doc, file, workspace, func(entry *Object) error { return entry.Set(key, value) }))
		}
	}
	if len(added.EgressAllow)+len(removed.EgressAllow) > 0 {
		err = Where(doc, file, workspace, "egressAllow", func(o *Object) error { return o.Set("egressAllow", want.EgressAllow) })
	}
	own(len(added.HostPorts)+len(removed.HostPorts) > 0, "hostPorts", want.HostPorts)
	own(len(added.Mounts)+len(removed.Mounts) > 0, "mounts", want.Mounts)
	own(len(added.Git)+len(removed.Git) > 0, "git", want.Git)
	own(want.Sign != have.Sign, "sign", want.Sign)
	if len(added.Env)+len(removed.Env) == 0 {
		return err
	}
	// Variables merge key by key, so nothing needs copying.
	return errors.Join(err, Entry(doc, file, workspace, func(entry *Object) error {
		return entry.Within("env", func(env *Object) (err error) {
			for name := range removed.Env {
				env.Delete(name)
			}
			for _, name := range slices.Sorted(maps.Keys(added.Env)) {
				err = errors.Join(err, env.Set(name, added.Env[name]))
			}
			return err
		})
	}))
}
