package host

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

const (
	tomlServers = "mcp_servers"
	// toolTimeoutSec replaces Codex's minute, which would cut a build short.
	toolTimeoutSec = 3600
)

// statement is a header or a key's value, as whole lines of the file.
type statement struct {
	// path includes the enclosing table's.
	path       []string
	header     bool
	start, end int
}

func (s statement) is(path ...string) bool { return slices.Equal(s.path, path) }

func (s statement) ours() bool {
	return len(s.path) > 1 && s.path[0] == tomlServers && s.path[1] == serverName
}

// statements locates what a valid file says. No Go library edits TOML in place.
func statements(data []byte) (all []statement) {
	var p unstable.Parser
	var table []string
	for p.Reset(data); p.NextExpression(); {
		e := p.Expression()
		s := statement{header: e.Kind != unstable.KeyValue}
		if !s.header {
			s.path = slices.Clone(table)
		}
		last := e.Raw
		for key := e.Key(); key.Next(); {
			s.path, s.start = append(s.path, string(key.Node().Data)), int(key.Node().Raw.Offset)
			if s.header {
				table, last = s.path, key.Node().Raw
			}
		}
		s.start, s.end = bytes.LastIndexByte(data[:s.start], '\n')+1, len(data)
		if n := bytes.IndexByte(data[last.Offset+last.Length:], '\n'); n >= 0 {
			s.end = int(last.Offset+last.Length) + n + 1
		}
		all = append(all, s)
	}
	return all
}

// splitTOML returns Realm's entry, or nil, and all else that the file means.
func splitTOML(data []byte) (entry, rest map[string]any, err error) {
	rest = map[string]any{}
	if err := toml.Unmarshal(data, &rest); err != nil {
		if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, column := bad.Position()
			return nil, nil, fmt.Errorf("not TOML at line %d, column %d", line, column)
		}
		return nil, nil, err
	}
	servers, _ := rest[tomlServers].(map[string]any)
	if found, ok := servers[serverName]; ok {
		entry, _ = found.(map[string]any)
		command, _ := entry["command"].(string)
		err = checkOurs(command)
	}
	if delete(servers, serverName); servers != nil && len(servers) == 0 {
		delete(rest, tomlServers)
	}
	return entry, rest, err
}

// editTOML checks an edit of the text by its meaning: nothing but the entry
// may have changed, and that must be as done wants it.
func editTOML(old []byte, done func(entry map[string]any) bool, edit func(exists bool) []byte) ([]byte, error) {
	entry, before, err := splitTOML(old)
	if err != nil || done(entry) {
		return old, err
	}
	edited := edit(entry != nil)
	if entry, after, err := splitTOML(edited); err != nil || !done(entry) || !reflect.DeepEqual(before, after) {
		return nil, fmt.Errorf("write each server as a [%s.NAME] table, not inline", tomlServers)
	}
	return edited, nil
}

func tomlArgs(entry map[string]any) (args []string) {
	values, _ := entry["args"].([]any)
	for _, value := range values {
		args = append(args, fmt.Sprint(value))
	}
	return args
}

// proxyVariables reach a server only if its entry names them, and the shim
// needs them to find the user's own proxy.
const proxyVariables = `env_vars = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"]` + "\n"

// installTOML sets only command and args in an entry that is there already, and
// env_vars if it has none.
func installTOML(old []byte, p Paths) ([]byte, error) {
	// editTOML reports a file that cannot be understood.
	entry, _, _ := splitTOML(old)
	command := append(mcpCommand(p), addedArgs(tomlArgs(entry))...)
	// JSON's strings and arrays are TOML's too.
	path, _ := json.Marshal(command[0])
	args, _ := json.Marshal(command[1:])
	table := fmt.Appendf(nil, "[%s.%s]\ncommand = %s\nargs = %s\n", tomlServers, serverName, path, args)
	if entry["env_vars"] == nil {
		table = append(table, proxyVariables...)
	}
	done := func(entry map[string]any) bool {
		have, _ := json.Marshal(entry["args"])
		return entry["command"] == command[0] && bytes.Equal(have, args) && entry["env_vars"] != nil
	}
	return editTOML(old, done, func(exists bool) []byte {
		edited := slices.Clone(old)
		if !exists {
			if len(edited) > 0 {
				edited = append(bytes.TrimSuffix(edited, []byte("\n")), "\n\n"...)
			}
			return fmt.Appendf(edited, "%stool_timeout_sec = %d\n", table, toolTimeoutSec)
		}
		for _, s := range slices.Backward(statements(old)) {
			if s.header && s.is(tomlServers, serverName) {
				edited = slices.Replace(edited, s.start, s.end, table...)
			} else if s.is(tomlServers, serverName, "command") || s.is(tomlServers, serverName, "args") {
				edited = slices.Delete(edited, s.start, s.end)
			}
		}
		return edited
	})
}

func uninstallTOML(old []byte) ([]byte, error) {
	return editTOML(old, func(entry map[string]any) bool { return entry == nil }, func(bool) []byte {
		edited := slices.Clone(old)
		for _, s := range slices.Backward(statements(old)) {
			if !s.ours() {
				continue
			}
			if s.header && bytes.HasSuffix(old[:s.start], []byte("\n\n")) {
				s.start--
			}
			edited = slices.Delete(edited, s.start, s.end)
		}
		return edited
	})
}
