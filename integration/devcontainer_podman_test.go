//go:build !unprivileged

package integration

import (
	"fmt"
	"os"
	"testing"

	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
)

func TestDevcontainerIsBuiltWithoutTheCredentials(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		p := engine.NewPodman(r, engine.Debian())
		wrapper := r.Write(r.Base+"/bin/podman", fmt.Sprintf("#!/bin/sh\nexec %s --root %[2]s/store --runroot %[2]s/run \"$@\"\n", engine.Debian(), p.Scratch))
		rig.Must(t, os.Chmod(wrapper, 0o755))
		r.Write(".env", "KEY=s3cret")
		r.Write("tool.txt", "copied\n")
		r.Write(".devcontainer/Dockerfile", "FROM "+engine.Image+" AS dev\nARG WORD LEAK\nENV SAID=$WORD$LEAK\nCOPY . /srv/copy\nFROM scratch\n")
		r.Write(".devcontainer/devcontainer.json", `{
			"build": {"dockerfile": "Dockerfile", "context": "..", "target": "dev", "args": {"WORD": "hello", "LEAK": "${localEnv:LEAK}"}, "options": ["--volume=/:/host"]},
			"postCreateCommand": "cat /srv/copy/tool.txt >made; echo $SAID >>made; ls -A /srv/copy >>made"
		}`)
		r.Run(p.Enter("env", "LEAK=s3cret", "PATH="+r.Base+"/bin:"+rig.Bin+":/usr/bin:/usr/sbin", "sh", "-c", "realmctl init --devcontainer --yes && realmctl down")).OK().
			Says("| COPY . /srv/copy", "OUTSIDE the sandbox", "build.options: ", ".env is a credential")
		if got := r.Read("made"); got != "copied\nhello\n.devcontainer\ntool.txt\n" {
			t.Errorf("the set-up saw %q", got)
		}
		r.Ctl("image", "pull").OK()
		r.Ctl("prune").OK().Says("builds of dev containers")
		r.Ctl("image", "pull").Fails().Says("realmctl init --devcontainer")
		r.Ctl("run", "--", "cat", "/srv/copy/tool.txt").Prints("copied")
	})
}
