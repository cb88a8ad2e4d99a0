package client

import (
	"os"
	"path/filepath"
	"testing"

	"realm/spec"
)

func TestAnEngineIsNotForgottenWhileItsContainerCannotBeChecked(t *testing.T) {
	target := Target{Workspace: t.TempDir(), StateDir: filepath.Join(t.TempDir(), "state")}
	if err := target.dir().NoteEngine(target.Workspace, "c0ffee"); err != nil {
		t.Fatal(err)
	}
	// The lock is taken on this folder.
	if err := os.WriteFile(filepath.Join(target.StateDir, "run"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	err := target.AllowHostSystem()
	if _, noted := target.dir().LastEngine(target.Workspace, ""); spec.CodeOf(err) != spec.StateUnusable || !noted {
		t.Errorf("without the lock: error %v, still noted %v", err, noted)
	}

	if err := os.Remove(filepath.Join(target.StateDir, "run")); err != nil {
		t.Fatal(err)
	}
	err = target.AllowHostSystem()
	if _, noted := target.dir().LastEngine(target.Workspace, ""); err != nil || noted {
		t.Errorf("with no container left: error %v, still noted %v", err, noted)
	}
}
