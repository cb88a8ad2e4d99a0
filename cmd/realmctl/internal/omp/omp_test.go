package omp

import (
	"strings"
	"testing"
)

func TestExtensionIsPinned(t *testing.T) {
	got := string(Extension("/opt/a \"b\"/realmctl", "/etc/p\n.json", `/var/s\`))
	want := `const COMMAND = ["/opt/a \"b\"/realmctl","acp","--policy","/etc/p\n.json","--state-dir","/var/s\\"];`
	if !strings.HasPrefix(got, Header) || !strings.Contains(got, want) {
		t.Errorf("want the header and %s in\n%.600s", want, got)
	}
}
