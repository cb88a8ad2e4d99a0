package host

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	extension "realm/cmd/realmctl/internal/omp"
)

// under places a file as its host does: below the folder that a variable
// names, or else below the home folder's usual one.
func under(variable, usual, name string) func(Paths) string {
	return func(p Paths) string {
		if dir := os.Getenv(variable); filepath.IsAbs(dir) {
			return filepath.Join(dir, name)
		}
		return filepath.Join(p.Home, usual, name)
	}
}

func fixed(advice string) func(Paths, string) string {
	return func(Paths, string) string { return advice }
}

func shellWord(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func omp() Host {
	ours := func(old []byte) error {
		if old != nil && !bytes.HasPrefix(old, []byte(extension.Header)) {
			return errors.New("it is not Realm's extension")
		}
		return nil
	}
	return Host{
		Name: "omp", file: under("PI_CODING_AGENT_DIR", ".omp/agent", "extensions/"+extension.FileName),
		install: func(old []byte, p Paths) ([]byte, error) {
			return extension.Extension(program(p), p.Policy, p.StateDir), ours(old)
		},
		uninstall: func(old []byte) ([]byte, error) { return nil, ours(old) },
		command: func(p Paths) []string {
			return []string{program(p), "acp", "--policy", p.Policy, "--state-dir", p.StateDir}
		},
		advice: func(_ Paths, file string) string {
			return `The extension replaces Omp's shell and file tools and blocks the others by itself.
So that Omp stops if it cannot load the extension, start it with:

    omp --trusted-extension ` + shellWord(file) + `

Otherwise, after a failure to load, all of Omp's own tools run unguarded on the host.`
		},
	}
}

func claude() Host {
	return Host{
		Name: "claude", file: under("CLAUDE_CONFIG_DIR", "", ".claude.json"),
		install: installJSON, uninstall: uninstallJSON, command: mcpCommand,
		advice: func(p Paths, _ string) string {
			command := mcpCommand(p)
			config, _ := json.Marshal(map[string]any{serversKey: map[string]any{serverName: map[string]any{"command": command[0], "args": command[1:]}}})
			return `To turn Claude Code's own tools off, start it with:

    claude --tools ""

To leave out your other MCP servers as well, add:

    --strict-mcp-config --mcp-config ` + shellWord(string(config)) + `

Otherwise Bash, Read, Write, Edit and WebFetch stay unguarded: they act on the host
as you, outside Realm's rules and audit log. Hooks run on the host either way.`
		},
	}
}

func codex() Host {
	return Host{
		Name: "codex", file: under("CODEX_HOME", ".codex", "config.toml"),
		install: installTOML, uninstall: uninstallTOML, command: mcpCommand,
		advice: fixed(`To turn Codex's own shell off and keep its apply_patch from writing, start it with:

    codex --sandbox read-only --disable shell_tool

or set sandbox_mode = "read-only", and shell_tool = false under [features], in that file.

Otherwise its shell and apply_patch stay unguarded by Realm: Codex's own sandbox lets
them read every file that you can, credentials included, and Realm audits none of it.
Refuse any request from Codex to act outside its sandbox. Other MCP servers run on the host.`),
	}
}

func gemini() Host {
	return Host{
		Name: "gemini", file: under("GEMINI_CLI_HOME", "", ".gemini/settings.json"),
		install: installJSON, uninstall: uninstallJSON, command: mcpCommand,
		advice: func(_ Paths, file string) string {
			return `To turn Gemini CLI's own shell and file tools off, put this in ` + filepath.Join(filepath.Dir(file), "policies", "realm.toml") + `:

    [[rule]]
    toolName = ["run_shell_command", "write_file", "replace", "read_file", "read_many_files", "grep_search", "web_fetch"]
    decision = "deny"
    priority = 900

Otherwise those tools stay unguarded: they act on the host as you, outside Realm's
rules and audit log. Hooks, extensions and other MCP servers run on the host either way.
Gemini CLI starts MCP servers only in folders that you have told it to trust.

Gemini CLI also loads the project's .env into its own environment, outside Realm's rules.
To stop that, set "advanced": {"ignoreLocalEnv": true} in ` + file + `.`
		},
	}
}

func cursor() Host {
	return Host{
		Name: "cursor", file: func(p Paths) string { return filepath.Join(p.Home, ".cursor/mcp.json") },
		install: installJSON, uninstall: uninstallJSON, command: mcpCommand,
		advice: fixed(`To turn the Cursor CLI's own shell and file tools off, add this to ~/.cursor/cli-config.json:

    "permissions": { "deny": ["Shell(*)", "Write(**)", "Read(**)"] }

Otherwise they stay unguarded: they act on the host as you, outside Realm's rules and
audit log. The editor has no such switch; only its hooks can refuse its own tools.
If Cursor starts Realm outside your project, copy the entry to the project's
.cursor/mcp.json and add --workspace to its args.`),
	}
}
