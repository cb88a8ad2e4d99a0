package integration

import (
	"testing"

	"realm/integration/internal/rig"
	"realm/integration/internal/scripted"
)

func TestClaudeCodeRunsWithItsKeyOutside(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		w := runsWithItsKeyOutside(r, claudeCode)
		// In a new session the conversation goes on, so no step is made again.
		w.run("--continue", "-p", "go on").OK().Says(scripted.Done, "changed no file")
	})
}

func TestClaudeCodeRefreshesItsLoginOutside(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) { refreshesItsLoginOutside(r, claudeCode) })
}

func TestClaudeCodeOnATerminal(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		w := newAgentWorld(r, claudeCode)
		w.useKey()
		term := w.promptOnATerminal("")
		term.send("\x1a")
		term.expect("Stopped")
		term.send("echo away$((1+1)); fg\n")
		term.expect("away2")
		term.expect(claudeCode.ready)
		term.send("/exit")
		term.expect("Exit")
		term.send("\r")
		term.expect("3 added")
		term.expect("outside> ")
		w.checkKeyStayedOutside()
		w.checkSteps()
	})
}
