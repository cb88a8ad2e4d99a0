// Package mcp serves Realm's tools over the Model Context Protocol, to clients
// of the handshake and of the stateless revisions alike. It trusts the client
// with nothing: parameters go to the shim's dispatcher as they came.
package mcp

import (
	"context"
	"io"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"realm/cmd/realmctl/internal/agent"
	"realm/spec"
)

// unlistedName is the context key for the name that the client really gave.
type unlistedName struct{}

// Serve answers one client until in ends, and cancels the calls in flight then.
// Only protocol is written to out.
func Serve(ctx context.Context, session *agent.Session, in io.Reader, out io.Writer) error {
	server := sdk.NewServer(&sdk.Implementation{Name: "realm", Title: "Realm", Version: spec.Version()}, &sdk.ServerOptions{
		Instructions: agent.Instructions,
		// The default would also offer logging and changes to the list of tools.
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	call := func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		progress, stop := reportProgress(ctx, r)
		defer stop()
		name, unlisted := ctx.Value(unlistedName{}).(string)
		if !unlisted {
			name = r.Params.Name
		}
		result := session.Call(ctx, name, r.Params.Arguments, progress)
		return &sdk.CallToolResult{
			Content:           []sdk.Content{&sdk.TextContent{Text: result.Text()}},
			StructuredContent: result.Structured(),
			IsError:           result.Err != nil,
		}, nil
	}
	listed := map[string]bool{}
	for _, t := range agent.Tools() {
		// Not the typed AddTool, which would refuse bad input before the
		// dispatcher could give it a code and an audit line.
		server.AddTool(describe(t), call)
		listed[t.Name] = true
	}
	// For the same reason, an unknown name is the dispatcher's to refuse. It
	// travels under a listed one, since only then does the SDK complete a result.
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, r sdk.Request) (sdk.Result, error) {
			if r, ok := r.(*sdk.CallToolRequest); ok && r.Params != nil && !listed[r.Params.Name] {
				ctx, r.Params.Name = context.WithValue(ctx, unlistedName{}, r.Params.Name), "status"
			}
			return next(ctx, method, r)
		}
	})
	return server.Run(ctx, newLines(in, out))
}

func describe(t agent.Tool) *sdk.Tool {
	return &sdk.Tool{
		Name: t.Name, Title: t.Title, Description: t.Description, InputSchema: t.Input, OutputSchema: t.Output,
		Annotations: &sdk.ToolAnnotations{
			Title: t.Title, ReadOnlyHint: t.ReadOnly, DestructiveHint: &t.Destructive, IdempotentHint: t.Idempotent, OpenWorldHint: &t.OpenWorld,
		},
	}
}
