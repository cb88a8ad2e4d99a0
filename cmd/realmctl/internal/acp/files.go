package acp

import (
	"context"
	"strings"
	"unicode/utf8"

	"realm/cmd/realmctl/internal/jsonrpc"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// maxTextBytes of a file fit in one line, even if every byte takes six in JSON.
const maxTextBytes = 5 << 20

// readTextFile gives the chosen lines whole or not at all, since ACP cannot say
// that they were cut, and an agent would write the part back as the file.
func readTextFile(ctx context.Context, c *client.Client, params jsonrpc.Raw) (any, error) {
	var p struct {
		Path  string  `json:"path"`
		Line  uint32  `json:"line"`
		Limit *uint32 `json:"limit"`
	}
	if err := jsonrpc.Decode(params, &p); err != nil {
		return nil, err
	}
	read := tool.ReadParams{Path: p.Path, MaxBytes: maxTextBytes, StartLine: max(1, int64(p.Line))}
	if p.Limit != nil {
		read.EndLine = read.StartLine + max(1, int64(*p.Limit)) - 1
	}
	var content strings.Builder
	result, err := c.ReadFile(ctx, read, &content)
	switch {
	case err != nil:
		return nil, err
	case result.Status == tool.Absent:
		return nil, spec.Errorf(spec.NotFound, "%.256q does not exist", p.Path)
	case p.Limit != nil && *p.Limit == 0:
		content.Reset()
	case result.Truncated:
		return nil, spec.Errorf(spec.LimitExceeded, "the text is over the limit of %d bytes", maxTextBytes).WithHint("read it in parts with line and limit")
	case !utf8.ValidString(content.String()):
		return nil, spec.Errorf(spec.WrongFileType, "%.256q is not UTF-8 text", p.Path).WithHint("read it with a command")
	}
	return object{"content": content.String()}, nil
}

func writeTextFile(ctx context.Context, c *client.Client, params jsonrpc.Raw) (any, error) {
	var p struct {
		Path    string  `json:"path"`
		Content *string `json:"content"`
	}
	if err := jsonrpc.Decode(params, &p); err != nil {
		return nil, err
	}
	if p.Content == nil {
		return nil, spec.Errorf(spec.SchemaInvalid, "fs/write_text_file needs content")
	}
	result, err := c.WriteFile(ctx, tool.WriteParams{Path: p.Path}, strings.NewReader(*p.Content))
	return object{"_meta": object{"realm": result}}, err
}
