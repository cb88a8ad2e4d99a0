package history

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/text"
	"realm/shim/client"
	"realm/spec"
)

// AddColorFlag gives a command that prints a patch its --color.
func AddColorFlag(command *cobra.Command, color *string) {
	command.Flags().StringVar(color, "color", "auto", "`when` to colour the patch: auto, always or never")
}

// CheckColorFlag refuses a --color that is none of the three.
func CheckColorFlag(color string) error {
	if !slices.Contains([]string{"auto", "always", "never"}, color) {
		return base.UsageError("--color must be auto, always or never")
	}
	return nil
}

// IsColored applies --color to this stdout.
func IsColored(color string) bool {
	return color == "always" || color == "auto" && term.IsTerminal(1) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// StreamPatch calls a tool that hands over a patch, and prints that. Under --json it goes to *patch.
func StreamPatch(ctx context.Context, a *base.App, c *client.Client, r client.Request, color string, result any, patch *string) error {
	stream, err := c.Stream(ctx, r)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := stream.Wait(result); err != nil {
		return err
	}
	for _, file := range stream.Files {
		if a.JSON {
			var whole []byte
			whole, err = io.ReadAll(file)
			*patch = string(whole)
		} else {
			err = PrintPatch(os.Stdout, file, term.IsTerminal(1), IsColored(color))
		}
		if err != nil {
			return spec.Errorf(spec.IOFailed, "cannot print the patch: %w", err)
		}
	}
	return nil
}

// PrintPatch copies a patch byte for byte, unless it goes to a terminal or is
// coloured. Then control characters are spelt out.
func PrintPatch(to io.Writer, patch io.Reader, onTerminal, colored bool) error {
	if !onTerminal && !colored {
		_, err := io.Copy(to, patch)
		return err
	}
	in, out := bufio.NewReader(patch), bufio.NewWriter(to)
	for inHunk, inBinary := false, false; ; {
		line, err := in.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return out.Flush()
		} else if err != nil {
			return err
		}
		style := ""
		switch {
		case strings.HasPrefix(line, "diff --git "):
			inHunk, inBinary, style = false, false, "1"
		case inBinary:
			continue
		case line == "GIT binary patch\n":
			inBinary, line = true, "Binary files differ"
		case line[0] == '@':
			inHunk, style = true, "36"
		case !inHunk:
			style = "1"
		case line[0] == '+':
			style = "32"
		case line[0] == '-':
			style = "31"
		}
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			cells[i] = text.Plain(cell)
		}
		if line = strings.Join(cells, "\t"); colored && style != "" {
			line = "\x1b[" + style + "m" + line + "\x1b[m"
		}
		fmt.Fprintln(out, line)
	}
}
