package agent

import (
	"path/filepath"
	"reflect"
	"strings"

	"realm/internal/redact"
)

// binaryHoldsSecret judges a file that cannot be edited without breaking it.
func (c *copier) binaryHoldsSecret(data string) bool {
	// Without its NULs, UTF-16 reads as plain text.
	if c.holdsKey(strings.ReplaceAll(data, "\x00", "")) {
		return true
	}
	// In a compiled program, strings run together and look like tokens, so it is searched
	// only for the user's known keys.
	return !strings.HasPrefix(data, "\x7fELF") && redact.Tokens(data) != data
}

// cleanText returns a text file as it is to be inside, and whether a secret was taken out.
func (c *copier) cleanText(rel, text string) (_ []byte, redacted bool) {
	moved := aroundKnown(text, c.known, func(piece string) string { return piece })
	if doc := settingsIn(rel, text); doc != nil {
		scrubbed := scrub(doc, position{}, c.known).(document)
		// Writing the document anew loses its comments and its order, so that is done only if a
		// secret has to be taken out.
		if whole, _ := parse(rel, []byte(moved)); !reflect.DeepEqual(scrubbed, whole) {
			if data, err := format(rel, scrubbed); err == nil {
				return data, true
			}
		}
	}
	clean := aroundKnown(text, c.known, redact.Tokens)
	return []byte(clean), clean != moved || c.holdsKey(text)
}

// settingsIn returns a file that sets up an agent or its MCP servers, or nil.
// Other documents, such as a package.json, have a secret's name on harmless values.
func settingsIn(rel, text string) document {
	name := filepath.Base(rel)
	ext := filepath.Ext(name)
	byName := strings.HasSuffix(strings.TrimSuffix(name, ext), "mcp") || strings.HasPrefix(name, "settings.")
	if ext != ".json" && ext != ".jsonc" && ext != ".toml" || !byName && !strings.Contains(text, "mcp") {
		return nil
	}
	if doc, _ := parse(rel, []byte(text)); byName || doc["mcpServers"] != nil || doc["mcp_servers"] != nil {
		return doc
	}
	return nil
}
