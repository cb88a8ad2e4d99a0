package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"realm/cmd/realmctl/internal/text"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

func (a *app) diffCommand() *cobra.Command {
	var params tool.DiffParams
	var color string
	command := &cobra.Command{
		Use: "diff [--step ID | --call ID | FROM [TO]] [-- PATH...]", Short: "Show what changed, as a patch",
		Long: "Prints a unified diff that `git apply` accepts. FROM and TO are steps or checkpoints, by id or name. By default it goes\n" +
			"from the start of the last session that changed something to the workspace as it is. FROM 0 is the start of all on record.",
		Example: "  realmctl diff\n  realmctl diff --step 5\n  realmctl diff --stat 3 7\n  realmctl diff -- src > agent.patch",
	}
	command.Flags().BoolVar(&params.Stat, "stat", false, "list the changed paths without the patch")
	command.Flags().IntVar(&params.Step, "step", 0, "show only the step with this `id`, or a prompt's whole turn")
	command.Flags().StringVar(&params.Call, "call", "", "show only the steps of the call with this `id`, such as one run of an agent")
	addColorFlag(command, &color)
	command.RunE = func(cmd *cobra.Command, refs []string) error {
		var paths []string
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			refs, paths = slices.Clip(refs[:dash]), refs[dash:]
		}
		if len(refs) > 2 {
			return usageError("diff takes up to two checkpoints; put paths after --")
		} else if cmd.Flags().Changed("call") && (params.Call == "" || len(refs) > 0 || params.Step != 0) {
			return usageError("--call takes an id, and goes with neither --step nor a checkpoint")
		}
		if err := cmp.Or(checkColorFlag(color), checkStepFlag(cmd, params.Step, len(refs) > 0)); err != nil {
			return err
		}
		refs = append(refs, "", "")
		params.From, params.To = refs[0], refs[1]
		return a.onHistory(cmd.Context(), func(c *client.Client) (err error) {
			if params.Paths, err = toolPaths(paths, c.Target().Workspace); err != nil {
				return err
			}
			return a.diff(cmd.Context(), c, params, color)
		})
	}
	return command
}

func addColorFlag(command *cobra.Command, color *string) {
	command.Flags().StringVar(color, "color", "auto", "`when` to colour the patch: auto, always or never")
}

func checkColorFlag(color string) error {
	if !slices.Contains([]string{"auto", "always", "never"}, color) {
		return usageError("--color must be auto, always or never")
	}
	return nil
}

// checkStepFlag keeps an unset variable in a script from meaning another step.
func checkStepFlag(cmd *cobra.Command, step int, hasCheckpoint bool) error {
	switch {
	case !cmd.Flags().Changed("step"):
	case step <= 0:
		return usageError("--step takes the id of a step, as `realmctl history` lists it")
	case hasCheckpoint:
		return usageError("give either --step or a checkpoint")
	}
	return nil
}

func toolPaths(given []string, workspace string) (paths []string, err error) {
	for _, path := range given {
		if path == "" {
			return nil, usageError("a path is empty")
		}
		if path = toolPath(path, workspace); !utf8.ValidString(path) {
			return nil, spec.Errorf(spec.SchemaInvalid, "the path %q is not UTF-8", path).WithHint("name its folder instead")
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// streamPatch calls a tool that hands over a patch, and prints that. Under --json it goes to *patch.
func (a *app) streamPatch(ctx context.Context, c *client.Client, r client.Request, color string, result any, patch *string) error {
	stream, err := c.Stream(ctx, r)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := stream.Wait(result); err != nil {
		return err
	}
	for _, file := range stream.Files {
		if a.json {
			var whole []byte
			whole, err = io.ReadAll(file)
			*patch = string(whole)
		} else {
			err = printPatch(file, term.IsTerminal(1), isColored(color))
		}
		if err != nil {
			return spec.Errorf(spec.IOFailed, "cannot print the patch: %w", err)
		}
	}
	return nil
}

func isColored(color string) bool {
	return color == "always" || color == "auto" && term.IsTerminal(1) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func (a *app) diff(ctx context.Context, c *client.Client, params tool.DiffParams, color string) error {
	var result tool.DiffResult
	if err := a.streamPatch(ctx, c, userRequest("diff", params), color, &result, &result.Patch); err != nil {
		return err
	}
	return a.report(result, func() {
		if params.Stat {
			showStat(result, params)
		}
		if result.EarlierSteps > 0 {
			warn(fmt.Sprintf("this leaves out earlier sessions, with %d of the steps on record", result.EarlierSteps), "`realmctl diff 0` shows their changes too")
		}
		showLeftOut(os.Stderr, "not shown", result.LeftOut, len(result.LeftOut))
	})
}

// printPatch copies a patch byte for byte, unless it is for the eye.
func printPatch(patch io.Reader, onTerminal, colored bool) error {
	if !onTerminal && !colored {
		_, err := io.Copy(os.Stdout, patch)
		return err
	}
	in, out := bufio.NewReader(patch), bufio.NewWriter(os.Stdout)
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

func changeRows(changes []tool.PathChange, counts tool.ChangeCounts) (rows [][]string) {
	for _, c := range changes {
		path, size := c.Path, ""
		if c.Kind == "dir" {
			path += "/"
		}
		if c.Insertions+c.Deletions > 0 {
			size = fmt.Sprintf("+%d -%d", c.Insertions, c.Deletions)
		} else if c.Binary {
			size = "binary"
		}
		rows = append(rows, []string{c.Change, path, size})
	}
	if more := counts.Added + counts.Changed + counts.Deleted - len(changes); more > 0 {
		rows = append(rows, []string{"and", fmt.Sprint(more, " more")})
	}
	return rows
}

func showStat(result tool.DiffResult, asked tool.DiffParams) {
	table(changeRows(result.Changes, result.ChangeCounts))
	span := fmt.Sprint("since checkpoint ", result.From)
	if asked.Step != 0 {
		span = fmt.Sprint("step ", asked.Step)
	} else if asked.Call != "" {
		span = "call " + asked.Call
	}
	say("%s: %s; +%d -%d lines", span, describeCounts(result.ChangeCounts), result.Insertions, result.Deletions)
}
