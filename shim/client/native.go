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
	var running bool
	_ = t.dir().Exclusively(func() error {
		for _, r := range t.dir().LiveRecords() {
			running = running || r.ContainerID != nil && *r.ContainerID == id
		}
		return nil
	})
	if running && t.Fork == "" {
		return spec.Errorf(spec.PolicyDenied, "%s runs in an engine's container, %.12s", t, id).WithHint("end it with `realmctl down` first")
	}
	return t.dir().ForgetEngine(t.Workspace, t.Fork)
}
