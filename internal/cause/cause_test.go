package cause

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"realm/spec"
)

func TestReadKnowsHowProgramsComplain(t *testing.T) {
	for line, want := range map[string]Clues{
		"cat: .env: Permission denied":                                   {Denied: []string{".env"}},
		"PermissionError: [Errno 13] Permission denied: 'keys/id_rsa'":   {Denied: []string{"keys/id_rsa"}},
		"\x1b[31mError: EACCES: permission denied, open '/app/.env'\r\n": {Denied: []string{"/app/.env"}},
		"cat: 'my app/[id]/.env': Permission denied":                     {Denied: []string{"app/", "/.env", "my app/[id]/.env"}},
		"open /srv/data.csv: no such file or directory":                  {Missing: []string{"/srv/data.csv"}},
		"sh: 1: /opt/x/tool: not found":                                  {Missing: []string{"/opt/x/tool"}},
		"mkdir: cannot create directory ‘/usr/x’: Read-only file system": {ReadOnly: []string{"/usr/x"}},
		"bash: line 1: bun: command not found":                           {Programs: []string{"bun"}},
		`realm: "deno": command not found in the sandbox`:                {Programs: []string{"deno"}},
		"Error: spawn rg ENOENT":                                         {Programs: []string{"rg"}},
		"/usr/bin/env: ‘zig’: No such file or directory":                 {Programs: []string{"zig"}},
		"Error: connect ECONNREFUSED 127.0.0.1:5432":                     {Ports: []int{5432}},
		"curl: (7) Failed to connect to localhost port 6379 after 0 ms":  {Ports: []int{6379}},
		"GET /data/users not found":                                      {},
		"FAIL: TestAdd (want 4, got 5) in ./add_test.go":                 {},
	} {
		if got := Read(line); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, want %+v", line, got, want)
		}
	}
}

func TestOrderPutsTheCauseFirst(t *testing.T) {
	hidden := spec.Notice{Kind: "credential", Message: `".env" is hidden`}
	named := spec.Notice{Kind: "egress", Message: "api.example.com:443 is not in egressAllow"}
	stray := spec.Notice{Kind: "egress", Message: "updates.example.com:443 is not in egressAllow"}
	read := spec.Notice{Kind: KindStandIn, Message: "a stand-in was read"}
	all := []spec.Notice{stray, read, named}
	if got := Order(nil, all, "cannot reach api.example.com"); !slices.Equal(got, []spec.Notice{named, read, stray}) {
		t.Errorf("with no cause: %v", got)
	}
	if got := Order([]spec.Notice{hidden}, all, "cannot reach api.example.com"); !slices.Equal(got, []spec.Notice{hidden, named, read}) {
		t.Errorf("with a hidden file: %v", got)
	}
}

func TestTailKeepsTheEnd(t *testing.T) {
	var tail Tail
	whole := ""
	for i, size := range []int{1, TailBytes - 1, 5, 3 * TailBytes, TailBytes, 7, TailBytes / 2, TailBytes} {
		part := strings.Repeat(string(rune('a'+i)), size)
		whole += part
		if _, _ = tail.Write([]byte(part)); tail.String() != End(whole) {
			t.Fatalf("after write %d it has other bytes", i)
		}
	}
}
