// Package omp holds the extension that puts Omp's tools through Realm.
package omp

import (
	_ "embed"
	"encoding/json"
	"strings"
)

// FileName is the extension's name in Omp's extensions folder.
const FileName = "realm.js"

// Header begins every version of the extension, which tells it from a file of
// the user's with the same name.
const Header = "// Realm's extension for Omp."

//go:embed realm.js
var source string

// unpinned is what the source runs as it stands.
const unpinned = `["realmctl", "acp"]`

// Extension returns the module, pinned to one realmctl, policy and state
// folder. All three paths are absolute, since Omp's environment and current
// folder are not the installer's.
func Extension(realmctl, policy, stateDir string) []byte {
	// JSON is JavaScript, and a list of strings always has a JSON form.
	command, _ := json.Marshal([]string{realmctl, "acp", "--policy", policy, "--state-dir", stateDir})
	return []byte(strings.Replace(source, unpinned, string(command), 1))
}
