package integration

import (
	"os/exec"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

func TestThreeAgentsWorkInThreeForksAtOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		w := newAgentWorld(r, claudeCode)
		w.useKey()
		r.Host("seq 30 >a.txt; git add .; git commit -qm first").OK()
		const whoAmI = `me=$(realmctl status | sed -n 's/.*in its fork //p'); `
		w.model.Commands = []string{
			whoAmI + `echo $me >$me.txt; echo $me >/tmp/who; setsid python3 -m http.server -d /tmp 8000 >/dev/null 2>&1 &`,
			whoAmI + `case $me in whole) sed -i s/^15$/whole/ a.txt;; *) sed -i "s/^2$/$me-top/; s/^29$/$me-bottom/" a.txt;; esac`,
			`until [ -e /tmp/go ]; do sleep .1; done`,
		}
		agents := map[string]*exec.Cmd{}
		for _, name := range []string{"whole", "part", "dropped"} {
			agents[name] = w.command("realmctl", "agent", "claude", "--fork", name, "--yolo", "--", "-p", "do the three steps")
			r.Start(agents[name])
		}
		for name := range agents {
			rig.Patiently(t, name+" serves its own page", func() bool {
				// Its session must be the agent's, which is on the test's internet.
				return strings.Contains(r.Ctl("status", "--fork", name).Stdout, "claude") && inFork(r, name, "curl -s localhost:8000/who").Text() == name
			})
		}
		for name, agent := range agents {
			inFork(r, name, "touch /tmp/go").OK()
			rig.Must(t, agent.Wait())
		}
		r.Host("git status --short").Prints("")
		r.Ctl("fork", "accept", "whole").OK()
		r.Feed("y\nn\nn\n", "fork", "accept", "--patch", "part").OK()
		r.Ctl("fork", "drop", "whole").OK()
		r.Ctl("fork", "drop", "dropped").Fails()
		r.Ctl("fork", "drop", "--force", "dropped").OK()
		r.Host("grep [a-z] a.txt; ls").Prints("part-top\nwhole\na.txt\nwhole.txt\n")
		r.Ctl("fork", "diff", "--pending", "part").OK().Says("+part-bottom", "part.txt").Omits("+part-top")
	})
}
