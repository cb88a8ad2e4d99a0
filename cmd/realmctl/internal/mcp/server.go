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

// Serve answers one client until in ends, and cancels the calls in flight then.
// Only protocol is written to out.
func Serve(ctx context.Context, session *agent.Session, in io.Reader, out io.Writer) error {
	server := sdk.NewServer(&sdk.Implementation{Name: "realm", Title: "Realm", Version: spec.Version()}, &sdk.ServerOptions{
		Instructions: agent.Instructions,
		// The default would also offer logging and changes to the list of tools.
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	for _, t := range agent.Tools() {
		// The tool needs no handler, since the middleware below takes every call.
		server.AddTool(describe(t), nil)
	}
	transport := newLines(in, out)
	// The SDK would refuse an unknown name or bad input before the dispatcher
	// could give it a code and an audit line.
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, r sdk.Request) (sdk.Result, error) {
			if r, ok := r.(*sdk.CallToolRequest); ok {
				return call(ctx, session, &transport.results, r), nil
			}
			return next(ctx, method, r)
		}
	})
	return server.Run(ctx, transport)
}

func describe(t agent.Tool) *sdk.Tool {
	return &sdk.Tool{
		Name: t.Name, Title: t.Title, Description: t.Description, InputSchema: t.Input, OutputSchema: t.Output,
		Annotations: &sdk.ToolAnnotations{
			Title: t.Title, ReadOnlyHint: t.ReadOnly, DestructiveHint: &t.Destructive, IdempotentHint: t.Idempotent, OpenWorldHint: &t.OpenWorld,
		},
	}
}

// statelessRevision is the first revision of MCP whose results have a resultType.
const statelessRevision = "2026-07-28"

func call(ctx context.Context, session *agent.Session, results *results, r *sdk.CallToolRequest) sdk.Result {
	progress, stop := reportProgress(ctx, r)
	defer stop()
	outcome := session.CallToFit(ctx, r.Params.Name, r.Params.Arguments, progress)
	text, structured := outcome.Quoted()
	t := results.keep(text, structured, outcome.Err != nil)
	if r.ProtocolVersion() >= statelessRevision {
		t.ResultType = "complete"
	}
	return t
}
