package spec

import (
	"path"
	"slices"
	"testing"
)

// A scan asks Notable before any rule, so a credential that it passes over gets no mask.
func TestAScanFindsEveryListedCredentialAtAnyDepth(t *testing.T) {
	r := NewRules(&Policy{})
	for _, name := range slices.Concat(credentialFolders, credentialFiles, sshKeys) {
		for _, rel := range []string{name, "src/" + name} {
			isDir := slices.Contains(credentialFolders, name)
			if !r.Credential(rel, isDir, nil).Denied || !r.Notable(path.Dir(rel), path.Base(rel), isDir) {
				t.Errorf("%s is not found; plainName must be false for it", rel)
			}
		}
	}
}
