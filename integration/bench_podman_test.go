//go:build !unprivileged

package integration

import (
	"testing"

	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
)

func BenchmarkPodmanRun(b *testing.B) {
	sameProfile := []string{
		"--cap-drop=ALL", "--security-opt=no-new-privileges", "--read-only", "--network=none",
		"--pids-limit=512", "--memory=1g", "--memory-swap=1g", "--cpus=2",
	}
	for _, podman := range []struct{ name, binary string }{{"Podman 4", engine.Debian()}, {"Podman 5", engine.Conda()}} {
		p := engine.NewPodman(rig.New(b, 0), podman.binary)
		run := func(p *engine.Podman, flags ...string) func() {
			return func() { p.Do(append(append([]string{"run", "--rm"}, flags...), engine.Image, "true")...).OK() }
		}
		rig.Race(b, podman.name+": run --rm IMAGE true", 21,
			rig.Contender{Name: "realm", Run: run(p)},
			rig.Contender{Name: "runc, with the profile by flags", Run: run(p.Runc(), sameProfile...)},
			rig.Contender{Name: "realm, with a session attached", Run: run(p, "--volume="+p.Workspace+":/work", "--annotation=realm.workspace="+p.Workspace)},
		)
	}
}
