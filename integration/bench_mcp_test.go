package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// BenchmarkMCPExec has the target of at most 3 times a native spawn.
func BenchmarkMCPExec(b *testing.B) {
	r := rig.New(b, os.Geteuid())
	w := startMCPWire(r, r.Command("realmctl", "mcp"))
	rig.Race(b, "MCP exec of true, audit included", 1000,
		r.Spawn("native spawn", "true"),
		rig.Contender{Name: "realmctl mcp", Run: func() { w.call("exec", mcpArgs{"argv": []string{"true"}}).has(mcpArgs{"exitCode": 0}) }},
	)
}

// BenchmarkMCPRead has the target of being no slower than the reference server.
func BenchmarkMCPRead(b *testing.B) {
	r := rig.New(b, os.Geteuid())
	reference := startMCPWire(r, mcpNode(r, "node_modules/.bin/mcp-server-filesystem", r.Workspace))
	realm := startMCPWire(r, r.Command("realmctl", "mcp"))
	for _, kib := range []int{1, 16, 128} {
		content := strings.Repeat("\tif err := run(\"x\"); err != nil\n", kib*32)
		path := r.Write("src/file.go", content)
		reader := func(name string, w *mcpWire, tool string, args mcpArgs) rig.Contender {
			return rig.Contender{Name: name, Run: func() {
				got := w.call(tool, args)
				got.require(strings.HasPrefix(got.text(), content), "the content")
			}}
		}
		rig.Race(b, fmt.Sprintf("MCP read of %d KiB", kib), 1000,
			reader("@modelcontextprotocol/server-filesystem", reference, "read_text_file", mcpArgs{"path": path}),
			reader("realmctl mcp", realm, "read", mcpArgs{"path": path, "maxBytes": len(content)}),
		)
	}
}
