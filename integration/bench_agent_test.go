package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// BenchmarkAgentStart times a whole `claude --version`, for a user with 200 skills.
func BenchmarkAgentStart(b *testing.B) {
	for name, uid := range map[string]int{"an ordinary user": rig.Ordinary(), "the tests' user": os.Geteuid()} {
		r := rig.New(b, uid)
		w := newAgentWorld(r, claudeCode)
		w.useKey()
		for i := range 200 {
			r.Write(fmt.Sprintf("%s/.claude/skills/s%d/SKILL.md", r.Home, i), strings.Repeat("Do this, and then do that.\n", 150))
		}
		native := rig.Contender{Name: "outside", Run: func() { r.Run(w.command(r.Home+"/.npm-global/bin/claude", "--version")).OK() }}
		inside := rig.Contender{Name: "realmctl agent, with a new session and its teardown", Run: func() { w.run("--version").OK() }}
		rig.Race(b, "Claude Code's start, as "+name, 21, native, inside)
		w.host("realmctl up").OK()
		inside.Name = "realmctl agent, in a live session"
		rig.Race(b, "the same in a live session", 21, native, inside)
	}
}
