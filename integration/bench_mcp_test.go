package integration

import (
	"fmt"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// BenchmarkMCPExec also times a call that starts nothing. It makes the
// same trips, so it and a native spawn together are a floor.
func BenchmarkMCPExec(b *testing.B) {
	eachUser(b, func(r *rig.Rig, who string) {
		w := startMCPWire(r, r.Command("realmctl", "mcp"))
		took := rig.Race(b, "MCP exec of true, audit included, "+who, 1000,
			r.Spawn("native spawn", "true"),
			rig.Contender{Name: "realmctl mcp", Run: func() { w.call("exec", mcpArgs{"argv": []string{"true"}}).has(mcpArgs{"exitCode": 0}) }},
			rig.Contender{Name: "a call that starts nothing", Run: func() { w.call("read", mcpArgs{"path": "absent"}) }},
		)
		rig.Ratio("MCP exec against a native spawn, "+who, took[1], took[0], 2)
	})
}

// BenchmarkMCPRead goes up to about the most that a read returns unasked, and once far past it.
func BenchmarkMCPRead(b *testing.B) {
	eachUser(b, func(r *rig.Rig, who string) {
		reference := startMCPWire(r, mcpNode(r, "node_modules/.bin/mcp-server-filesystem", r.Workspace))
		realm := startMCPWire(r, r.Command("realmctl", "mcp"))
		worst := 0.0
		for _, kib := range []int{1, 16, 29, 128} {
			content := strings.Repeat("\tif err := run(\"x\"); err != nil\n", kib*32)
			path := r.Write("src/file.go", content)
			reader := func(name string, w *mcpWire, tool string, args mcpArgs) rig.Contender {
				return rig.Contender{Name: name, Run: func() {
					got := w.call(tool, args)
					got.require(strings.HasPrefix(got.text(), content), "the content")
				}}
			}
			args, unasked := mcpArgs{"path": path}, kib < 32
			if !unasked {
				args["maxBytes"] = len(content)
			}
			took := rig.Race(b, fmt.Sprintf("MCP read of %d KiB, %s", kib, who), 1000,
				reader("@modelcontextprotocol/server-filesystem", reference, "read_text_file", mcpArgs{"path": path}),
				reader("realmctl mcp", realm, "read", args),
			)
			if unasked {
				worst = max(worst, float64(took[1])/float64(took[0]))
			}
		}
		rig.Goal("MCP read against the reference server, at worst, "+who, worst, "×", 1)
	})
}
