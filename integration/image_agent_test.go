package integration

import (
	"os"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"realm/integration/internal/rig"
	it "realm/internal/imagetest"
	"realm/spec"
)

// agentImages have bash, which agents run commands with, and a node that is not the agent's.
func agentImages(t *testing.T) map[string]v1.Image {
	own := layerOf(t, it.Program("usr/bin/node", "#!/bin/sh\necho the image\\'s node\n"))
	return map[string]v1.Image{
		"glibc": it.Image(t, nil, layerOf(t, it.Glibc(t, "sh", "bash", "cat", "tr", "sort", "grep", "env")...), own),
		"musl":  it.Image(t, nil, layerOf(t, it.Musl(t)...), layerOf(t, it.Program("bin/bash", it.Read(t, "/bin/bash-static"))), own),
	}
}

func saveImage(r *rig.Rig, image v1.Image) string {
	rig.Must(r.T, tarball.WriteToFile(r.Base+"/image.tar", nil, image))
	return r.Base + "/image.tar"
}

func TestAgentBringsItsNodeToAnImage(t *testing.T) {
	for system, image := range agentImages(t) {
		t.Run(system, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				install := func(name, script string) {
					rig.Must(t, os.Chmod(r.Write(r.Home+"/.local/bin/"+name, script), 0o755))
				}
				install("mine", `#!/usr/bin/env -S node --title=mine
					const run = (...argv) => require("child_process").execFileSync(argv[0], argv.slice(1), {stdio: "inherit"})
					console.log(process.title, process.argv[2])
					run(process.execPath, "-p", "1 + 1")
					run("sh", "-c", "node; cat /etc/os-release >made")`)
				install("in-bash", "#!/usr/bin/bash\necho ran in ${BASH_VERSION:+bash}\n")
				install("perl-one", "#!/usr/bin/perl\n")
				agents := map[string]any{}
				for _, name := range []string{"mine", "in-bash", "perl-one"} {
					agents[name] = map[string]any{"program": name}
				}
				r.SetPolicy(map[string]any{"image": saveImage(r, image), "agents": agents})
				r.Ctl("up").OK()
				// The second start finds the mounts of the first.
				for _, word := range []string{"first", "second"} {
					r.Ctl("agent", "mine", "--", word).Prints("mine " + word + "\n2\nthe image's node")
				}
				r.Host("cat made").Prints("ID=" + system)
				r.Ctl("agent", "in-bash").Prints("ran in bash")
				r.Ctl("agent", "perl-one").Refused(spec.NotFound).Says("the image lacks")
				if system == "musl" {
					r.Inside("hello").Prints("hello from musl")
				}
			})
		})
	}
}

func runsOnImages(t *testing.T, a realAgent) {
	for system, image := range agentImages(t) {
		t.Run(system, func(t *testing.T) {
			t.Parallel()
			w := newAgentWorld(rig.New(t, rig.Ordinary()), a)
			w.r.SetPolicy(map[string]any{"image": saveImage(w.r, image), "limits": map[string]any{"memoryBytes": 4 << 30, "pids": 2048}})
			w.useKey()
			w.run(a.headless...).OK().Says("3 added, 0 changed, 0 deleted: first.txt, second.txt, third.txt").Omits("notice")
			w.checkKeyStayedOutside()
			w.checkSteps()
		})
	}
}

func TestClaudeCodeRunsOnImages(t *testing.T) { runsOnImages(t, claudeCode) }
