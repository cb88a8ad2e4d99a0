package client

import "realm/spec"

// AllowHostSystem lets a workspace that last ran in an engine's container start
// sessions on the host's system again, and refuses while that container runs.
// For a fork, it lets that fork alone do so.
func (t Target) AllowHostSystem() error {
	id, noted := t.dir().LastEngine(t.Workspace, t.Fork)
	if !noted {
		return nil
	}
	if t.Fork == "" {
		if err := t.dir().Prepare(); err != nil {
			return err
		}
		if err := t.dir().Exclusively(func() error { return t.checkEnded(id) }); err != nil {
			return err
		}
	}
	return t.dir().ForgetEngine(t.Workspace, t.Fork)
}

// checkEnded needs the state folder's lock.
func (t Target) checkEnded(container string) error {
	for _, r := range t.dir().LiveRecords() {
		if r.ContainerID != nil && *r.ContainerID == container {
			return spec.Errorf(spec.PolicyDenied, "%s runs in an engine's container, %.12s", t, container).WithHint("end it with `realmctl down` first")
		}
	}
	return nil
}
