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
