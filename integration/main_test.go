// Package integration tests the built binaries on the real kernel.
package integration

import (
	"testing"

	"realm/integration/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
