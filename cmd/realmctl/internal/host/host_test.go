package host

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/tailscale/hujson"

	"realm/spec"
)

type fixture struct {
	*testing.T
	host  Host
	paths Paths
	file  string
}

func setUp(t *testing.T, name, content string) fixture {
	for _, variable := range []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "PI_CODING_AGENT_DIR"} {
		t.Setenv(variable, "")
	}
	h, err := Find(name)
	f := fixture{T: t, host: h, paths: Paths{Home: t.TempDir(), Realmctl: `/opt/"odd" \ é/realmctl`, Policy: "/p.json", StateDir: "/state"}}
	f.must(err)
	f.file = h.file(f.paths)
	f.must(os.MkdirAll(filepath.Dir(f.file), 0o755))
	f.must(os.WriteFile(f.file, []byte(content), 0o640))
	return f
}

func (f fixture) must(err error) {
	if f.Helper(); err != nil {
		f.Fatal(err)
	}
}

// apply returns what the file holds afterwards.
func (f fixture) apply(plan func(Paths) (*Change, error), want Action) string {
	f.Helper()
	c, err := plan(f.paths)
	f.must(err)
	f.must(c.Apply())
	data, _ := os.ReadFile(f.file)
	if c.Action != want {
		f.Fatalf("action %s, want %s; the file is now:\n%s", c.Action, want, data)
	}
	return string(data)
}

// registered reads the command back with a parser that knows nothing of layout.
func (f fixture) registered(content string) (command []string) {
	f.Helper()
	var entry map[string]any
	if f.host.Name == "codex" {
		entry, _, _ = splitTOML([]byte(content))
	} else {
		standard, err := hujson.Standardize([]byte(content))
		f.must(err)
		var file struct{ McpServers map[string]map[string]any }
		f.must(json.Unmarshal(standard, &file))
		entry = file.McpServers[serverName]
	}
	command = append(command, entry["command"].(string))
	for _, arg := range entry["args"].([]any) {
		command = append(command, arg.(string))
	}
	return command
}

func TestUninstallGivesBackEveryByte(t *testing.T) {
	for name, c := range map[string]struct{ host, content string }{
		"empty object":  {"claude", "{}\n"},
		"one line":      {"claude", `{"big":12345678901234567890,"z":1.0,"a":"\u00e9<"}`},
		"other servers": {"cursor", "{\n  \"mcpServers\": {\n    \"other\": {\"command\": \"x\"}\n  }\n}\n"},
		"comments":      {"gemini", "// top\n{ // first\n\t\"theme\": \"dark\", /* why */\n\t\"mcpServers\": {\n\t\t// \"old\": {}\n\t} // last\n}\n"},
		"empty TOML":    {"codex", ""},
		"tables":        {"codex", "model = \"m\" # mine\n\n[mcp_servers.other]\ncommand = 'x'\n# end\n"},
		"quoted header": {"codex", "notes = '''\n[mcp_servers.realm]\ncommand = \"x\"\n'''\n"},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, c.host, c.content)
			installed := f.apply(f.host.Install, Update)
			if got := f.registered(installed); !reflect.DeepEqual(got, mcpCommand(f.paths)) {
				t.Errorf("registered %q in:\n%s", got, installed)
			}
			if json.Valid([]byte(c.content)) && !json.Valid([]byte(installed)) {
				t.Errorf("no longer strict JSON:\n%s", installed)
			}
			f.apply(f.host.Install, None)
			if got := f.apply(f.host.Uninstall, Update); got != c.content {
				t.Errorf("got back:\n%s\nwant:\n%s", got, c.content)
			}
			f.apply(f.host.Uninstall, None)
		})
	}
}

func TestReinstallKeepsWhatTheUserAdded(t *testing.T) {
	for name, c := range map[string]struct{ content, kept, left string }{
		"gemini": {
			`{"mcpServers": {"a": {} , "realm": {"command": "/old/realmctl", "args": ["mcp"], "trust": true}}}`,
			`"trust": true`, `{"mcpServers": {"a": {} }}`,
		},
		"codex": {
			"[mcp_servers.\"realm\"]\nargs = [\n  \"mcp\", # why\n]\ncommand = \"realmctl\"\ntool_timeout_sec = 5\n[mcp_servers.realm.env]\nA = \"b\"\n# theirs\n[next]\nk = 1\n",
			"tool_timeout_sec = 5\n[mcp_servers.realm.env]\nA = \"b\"", "# theirs\n[next]\nk = 1\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, name, c.content)
			got := f.apply(f.host.Install, Update)
			if !strings.Contains(got, c.kept) || !reflect.DeepEqual(f.registered(got), mcpCommand(f.paths)) {
				t.Errorf("after install:\n%s", got)
			}
			if got := f.apply(f.host.Uninstall, Update); got != c.left {
				t.Errorf("after uninstall:\n%s", got)
			}
		})
	}
}

func TestReinstallKeepsAddedArguments(t *testing.T) {
	const args = `["mcp", "--policy=/old", "--workspace", "mcp", "--state-dir", "/old"]`
	for name, content := range map[string]string{
		"cursor": `{"mcpServers": {"realm": {"command": "/old/realmctl-1.0", "args": ` + args + `}}}`,
		"codex":  "[mcp_servers.realm]\ncommand = '/old/realmctl-1.0'\nargs = " + args + "\n",
	} {
		f := setUp(t, name, content)
		if got := f.registered(f.apply(f.host.Install, Update)); !reflect.DeepEqual(got, append(mcpCommand(f.paths), "--workspace", "mcp")) {
			t.Errorf("%s has %q", name, got)
		}
		f.apply(f.host.Install, None)
	}
}

func TestWhatCannotBeUnderstoodIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ host, content, reason string }{
		"broken JSON":      {"claude", "{\n\"token\": hunter2}", "not JSON at line 2"},
		"array":            {"claude", "[]", "not an object"},
		"servers a list":   {"cursor", `{"mcpServers": []}`, "mcpServers is not an object"},
		"another's server": {"gemini", `{"mcpServers": {"realm": {"url": "https://example.com"}}}`, "does not run realmctl"},
		"broken TOML":      {"codex", "a = 1\ntoken = hunter2", "not TOML at line 2"},
		"another's table":  {"codex", "[mcp_servers.realm]\ncommand = \"x\"\n", "does not run realmctl"},
		"inline":           {"codex", "mcp_servers = {realm = {command = \"realmctl\"}}\n", "not inline"},
		"another's module": {"omp", "export default () => {}\n", "not Realm's extension"},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, c.host, c.content)
			for _, plan := range []func(Paths) (*Change, error){f.host.Install, f.host.Uninstall} {
				_, err := plan(f.paths)
				if spec.CodeOf(err) != spec.SchemaInvalid || !strings.Contains(err.Error(), c.reason) || strings.Contains(err.Error(), "hunter2") {
					t.Errorf("got %v, want %q", err, c.reason)
				}
			}
		})
	}
}

func TestALinkedFileKeepsItsLinkAndMode(t *testing.T) {
	f := setUp(t, "cursor", "{}")
	target := filepath.Join(f.paths.Home, "dotfile")
	f.must(os.Rename(f.file, target))
	f.must(os.Symlink(target, f.file))
	f.apply(f.host.Install, Update)
	info, err := os.Stat(target)
	f.must(err)
	if data, _ := os.ReadFile(target); !bytes.Contains(data, []byte("realmctl")) || info.Mode().Perm() != 0o640 {
		t.Errorf("the link's target has mode %v and holds %s", info.Mode(), data)
	}
}

func TestAChangeMadeMeanwhileIsNotOverwritten(t *testing.T) {
	f := setUp(t, "claude", "{}")
	c, err := f.host.Install(f.paths)
	f.must(err)
	f.must(os.WriteFile(f.file, []byte(`{"new": 1}`), 0o600))
	if err := c.Apply(); spec.CodeOf(err) != spec.LockConflict {
		t.Errorf("got %v", err)
	}
	if entries, _ := os.ReadDir(f.paths.Home); len(entries) != 1 {
		t.Errorf("left %v", entries)
	}
}

func TestOmpExtensionComesAndGoes(t *testing.T) {
	f := setUp(t, "omp", "")
	f.must(os.Remove(f.file))
	if got := f.apply(f.host.Install, Create); !strings.Contains(got, `"--state-dir","/state"`) {
		t.Error("the extension is not pinned to the state folder")
	}
	f.apply(f.host.Uninstall, Delete)
	f.apply(f.host.Uninstall, None)
}
