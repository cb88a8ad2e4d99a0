package packages

import (
	"errors"
	"os"
	"testing"

	"realm/spec"
)

func TestALayerLastsWhileItIsHeld(t *testing.T) {
	s := At(t.TempDir(), "key")
	set := func(layer string) {
		t.Helper()
		if err := errors.Join(os.MkdirAll(s.Layers()+"/"+layer, 0o700), s.Write(Record{Wanted: []string{"jq"}, Layer: layer}), s.Collect()); err != nil {
			t.Fatal(err)
		}
	}
	exists := func(layer string) bool { _, err := os.Stat(s.Layers() + "/" + layer); return err == nil }
	set("old")
	_, held, err := s.Hold()
	if set("new"); err != nil || !exists("old") {
		t.Fatalf("the held layer is gone (%v)", err)
	}
	held.Close()
	if set("new"); exists("old") || !exists("new") {
		t.Error("the wrong layer was deleted")
	}
}

func TestAnotherVersionIsRefused(t *testing.T) {
	s := Store(t.TempDir())
	if err := os.WriteFile(s.record(), []byte(`{"version": 2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, _, err := s.Hold(); spec.CodeOf(err) != spec.StateUnusable {
		t.Errorf("got %v", err)
	}
}
