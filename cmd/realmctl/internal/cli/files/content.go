package files

import (
	"context"
	"encoding/base64"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/text"
	"realm/shim/client"
	"realm/shim/tool"
)

// ReadCommand is `realmctl read`.
func ReadCommand(a *base.App) *cobra.Command {
	var params tool.ReadParams
	command := &cobra.Command{
		Use: "read PATH", Short: "Print a file of the workspace", Args: cobra.ExactArgs(1),
		Long:    "Prints a file byte for byte. On a terminal, control characters are spelled out.\nWith --json, the content is bounded and comes with the whole file's SHA-256.",
		Example: "  realmctl read main.go --start-line 10 --end-line 40\n  realmctl read --json main.go",
		RunE: func(cmd *cobra.Command, args []string) error {
			return onFile(a, cmd, args, func(ctx context.Context, c *client.Client, path string) (err error) {
				var result tool.ReadResult
				switch params.Path = path; {
				case a.JSON:
					err = c.Call(ctx, client.Request{Tool: "read", Params: params, User: true}, &result)
				case term.IsTerminal(1):
					screen := &plainWriter{dst: os.Stdout}
					result, err = c.ReadFile(ctx, params, screen)
					_ = screen.show(len(screen.pending))
				default:
					result, err = c.ReadFile(ctx, params, os.Stdout)
				}
				if err != nil {
					return err
				}
				return reportFound(a, result.Status, path, result, func() {})
			})
		},
	}
	flags := command.Flags()
	flags.Int64Var(&params.StartLine, "start-line", 0, "the first line to print, counting from 1")
	flags.Int64Var(&params.EndLine, "end-line", 0, "the last line to print")
	flags.Int64Var(&params.MaxBytes, "max-bytes", 0, "print no more than this")
	return command
}

// plainWriter lets only tabs and newlines act on a terminal.
type plainWriter struct {
	dst     io.Writer
	pending []byte
}

// Write holds back a character whose end is yet to come.
func (w *plainWriter) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	whole := 0
	for utf8.FullRune(w.pending[whole:]) {
		_, size := utf8.DecodeRune(w.pending[whole:])
		whole += size
	}
	return len(p), w.show(whole)
}

func (w *plainWriter) show(n int) error {
	var shown strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(string(w.pending[:n]), "\r\n", "\n")) {
		body := strings.TrimSuffix(line, "\n")
		cells := strings.Split(body, "\t")
		for i, cell := range cells {
			cells[i] = text.Plain(cell)
		}
		shown.WriteString(strings.Join(cells, "\t") + line[len(body):])
	}
	w.pending = w.pending[n:]
	_, err := io.WriteString(w.dst, shown.String())
	return err
}

// addIfMatch refuses an empty value: a script whose variable came out empty
// asked for a check, and must not write without one.
func addIfMatch(command *cobra.Command, sum *string) {
	command.Flags().StringVar(sum, "if-match", "", "refuse unless the file has this `SHA`-256")
	command.Args = cobra.MatchAll(cobra.ExactArgs(1), func(*cobra.Command, []string) error {
		if command.Flags().Changed("if-match") && *sum == "" {
			return base.UsageError("--if-match is empty")
		}
		return nil
	})
}

func reportWrite(a *base.App, path string, result tool.WriteResult, err error) error {
	if showWarning(result.Warning, result.Notices); err != nil {
		return err
	}
	return a.Report(result, func() { base.Say("wrote %s (%s, sha256 %s)", path, text.Bytes(result.Bytes), result.SHA256) })
}

// WriteCommand is `realmctl write`.
func WriteCommand(a *base.App) *cobra.Command {
	var params tool.WriteParams
	command := &cobra.Command{
		Use: "write PATH [--if-match SHA]", Short: "Replace a file of the workspace with stdin, atomically",
		Example: "  realmctl write notes.txt < draft.txt\n  date | realmctl write logs/today",
		RunE: func(cmd *cobra.Command, args []string) error {
			return onFile(a, cmd, args, func(ctx context.Context, c *client.Client, path string) error {
				if params.Path = path; term.IsTerminal(0) {
					base.Warn("reading the content from the terminal", "end it with Ctrl-D, or leave the file as it is with Ctrl-C")
				}
				result, err := c.WriteFile(ctx, params, os.Stdin)
				return reportWrite(a, args[0], result, err)
			})
		},
	}
	addIfMatch(command, &params.IfMatchSHA256)
	return command
}

// EditCommand is `realmctl edit`.
func EditCommand(a *base.App) *cobra.Command {
	var params tool.EditParams
	var olds, news []string
	var all bool
	command := &cobra.Command{
		Use: "edit PATH --old S --new S", Short: "Replace exact text in a file of the workspace",
		Long:    "Replaces the one place that holds the old text. Pairs of --old and --new apply in order, all or none.",
		Example: "  realmctl edit main.go --old 'port = 80' --new 'port = 8080'",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(olds) == 0 || len(olds) != len(news) {
				return base.UsageError("give --old and --new, equally often")
			}
			// An argument need not be UTF-8, as JSON must.
			params.Encoding = tool.Base64
			encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
			for i := range olds {
				params.Edits = append(params.Edits, tool.Replacement{Old: encode(olds[i]), New: encode(news[i]), All: all})
			}
			return onFile(a, cmd, args, func(ctx context.Context, c *client.Client, path string) error {
				var result tool.WriteResult
				params.Path = path
				err := c.Call(ctx, client.Request{Tool: "edit", Params: params, User: true}, &result)
				return reportWrite(a, args[0], result, err)
			})
		},
	}
	command.Flags().StringArrayVar(&olds, "old", nil, "the exact `text` to replace")
	command.Flags().StringArrayVar(&news, "new", nil, "the `text` to put in its place")
	command.Flags().BoolVar(&all, "all", false, "replace every place that holds the old text")
	addIfMatch(command, &params.IfMatchSHA256)
	return command
}
