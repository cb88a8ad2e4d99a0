package outside

import (
	"os"
	"strings"
	"testing"
)

func TestRunTakesNothingThatCommandsCanWrite(t *testing.T) {
	workspace, own := t.TempDir(), t.TempDir()
	for dir, text := range map[string]string{workspace: "echo planted", own: `echo "own $PWD $PYTHONPATH"; echo "it said" >&2; exit $1`} {
		if err := os.WriteFile(dir+"/tool", []byte("#!/bin/sh\n"+text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(workspace+"/tool", own+"/link"); err != nil {
		t.Fatal(err)
	}
	r := Runner{Env: map[string]string{"PATH": workspace + ":.:" + own, "PYTHONPATH": workspace + ":" + own}}
	if out, err := r.Run(t.Context(), []string{"tool"}, nil); string(out) != "planted\n" {
		t.Fatalf("the control printed %q, %v", out, err)
	}
	r.Writable = []string{workspace}
	if out, err := r.Run(t.Context(), []string{"tool", "0"}, nil); string(out) != "own / "+own+"\n" {
		t.Errorf("got %q, %v", out, err)
	}
	if _, err := r.Run(t.Context(), []string{"tool", "3"}, nil); err == nil || !strings.Contains(err.Error(), `exit status 3: "it said"`) {
		t.Errorf("got %v", err)
	}
	for _, name := range []string{"link", workspace + "/tool", "./tool"} {
		if out, err := r.Run(t.Context(), []string{name}, nil); err == nil {
			t.Errorf("%s ran: %q", name, out)
		}
	}
}
