package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// BenchmarkAgentStart times Claude Code until it prints its version, for a user with 200 skills.
func BenchmarkAgentStart(b *testing.B) {
	for name, uid := range map[string]int{"an ordinary user": rig.Ordinary(), "the tests' user": os.Geteuid()} {
		r := rig.New(b, uid)
		w := newAgentWorld(r, claudeCode)
		w.useKey()
		for i := range 200 {
			r.Write(fmt.Sprintf("%s/.claude/skills/s%d/SKILL.md", r.Home, i), strings.Repeat("Do this, and then do that.\n", 150))
		}
		last := &exec.Cmd{}
		starts := func(name string, argv ...string) rig.Contender {
			return rig.Contender{Name: name, Prepare: func() { _ = last.Wait() }, Run: func() {
				last = w.command(argv...)
				_, err := r.Start(last).ReadString('\n')
				rig.Must(b, err)
			}}
		}
		// With --version alone it skips most of its start.
		outside := starts("outside", r.Home+"/.npm-global/bin/claude", "--settings", "{}", "--version")
		inside := starts("realmctl agent", "realmctl", "agent", "claude", "--", "--version")
		rig.Race(b, "Claude Code's start with a new session, as "+name, 21, outside, inside)
		w.host("realmctl up").OK()
		rig.Race(b, "the same in a live session", 21, outside, inside)
	}
}
