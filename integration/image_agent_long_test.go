//go:build long

package integration

import "testing"

func TestOtherAgentsRunOnImages(t *testing.T) {
	for _, a := range otherAgents {
		t.Run(a.name, func(t *testing.T) { runsOnImages(t, a) })
	}
}
