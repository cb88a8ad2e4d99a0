package base

import (
	"os"

	"realm/shim/tool"
)

// KeyEnv lets the session use this terminal's agent. An editor that started it
// may have had none.
func KeyEnv() map[string]string {
	env := map[string]string{}
	for _, name := range tool.KeyVariables() {
		if value := os.Getenv(name); value != "" {
			env[name] = value
		}
	}
	return env
}
