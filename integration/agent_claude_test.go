package integration

import (
	"testing"

	"realm/integration/internal/rig"
)

func TestClaudeCodeRunsWithItsKeyOutside(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) { runsWithItsKeyOutside(r, claudeCode) })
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
