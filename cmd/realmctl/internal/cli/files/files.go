// Package files has the commands that read and change single files.
package files

import (
	"context"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// onFile runs do in the workspace's session, with the first of args as the
// file tools take a path. With no args that is the current folder.
func onFile(a *base.App, cmd *cobra.Command, args []string, do Action) error {
	return OnFileFor(a, client.Lingering, cmd, args, do)
}

// Action is what a command does with a path, once it has a session.
type Action func(ctx context.Context, c *client.Client, path string) error

// OnFileFor is onFile with a choice of how long a new session lasts.
func OnFileFor(a *base.App, life client.Lifetime, cmd *cobra.Command, args []string, do Action) error {
	given := append(args, ".")[0]
	if given == "" {
		return base.UsageError("the path is empty")
	}
	c, err := a.Open(cmd.Context(), life)
	if err != nil {
		return err
	}
	defer c.Close()
	path := base.ToolPath(given, c.Target().Workspace)
	// JSON would replace the invalid bytes with U+FFFD, and the shim would act on another file.
	if !utf8.ValidString(path) {
		return spec.Errorf(spec.SchemaInvalid, "the path %q is not UTF-8", path).WithHint("reach this file with `realmctl exec`")
	}
	return do(cmd.Context(), c, path)
}

// reportFound is Report for a tool whose path may be absent. JSON has a status
// for that; without it, only a refusal tells absent from empty.
func reportFound(a *base.App, status tool.Presence, path string, value any, describe func()) error {
	if status == tool.Absent && !a.JSON {
		return spec.Errorf(spec.NotFound, "%q is absent", path)
	}
	return a.Report(value, describe)
}

func showWarning(warning string, notices []spec.Notice) {
	if warning != "" {
		base.Warn("warning: "+warning, "")
	}
	base.ShowNotices(notices)
}

// ListCommand is `realmctl list`.
func ListCommand(a *base.App) *cobra.Command {
	var params tool.ListParams
	command := &cobra.Command{
		Use: "list [PATH] [--depth N]", Short: "List a folder of the workspace", Args: cobra.MaximumNArgs(1),
		Example: "  realmctl list\n  realmctl list src --depth 3",
		RunE: func(cmd *cobra.Command, args []string) error {
			return onFile(a, cmd, args, func(ctx context.Context, c *client.Client, path string) error {
				var result tool.ListResult
				params.Path = path
				if err := c.Call(ctx, client.Request{Tool: "list", Params: params, User: true}, &result); err != nil {
					return err
				}
				return reportFound(a, result.Status, path, result, func() { describeList(result) })
			})
		},
	}
	command.Flags().IntVar(&params.Depth, "depth", 1, "how many levels to show")
	return command
}

func describeList(result tool.ListResult) {
	for _, e := range result.Entries {
		switch e.Kind {
		case tool.KindDirectory:
			base.Say("%s/", e.Name)
		case tool.KindSymlink:
			base.Say("%s -> %s", e.Name, e.Target)
		default:
			base.Say("%s", e.Name)
		}
	}
	if result.Truncated {
		base.Warn("the list was cut short at its limit", "list a subfolder, or lower --depth")
	}
}

// SearchCommand is `realmctl search`.
func SearchCommand(a *base.App) *cobra.Command {
	var params tool.SearchParams
	command := &cobra.Command{
		Use: "search [PATH] [--glob G] [--pattern P]", Short: "Find files by name, or lines by content", Args: cobra.MaximumNArgs(1),
		Example: "  realmctl search --glob '*_test.go'\n  realmctl search src -i --pattern 'todo|fixme'",
		RunE: func(cmd *cobra.Command, args []string) error {
			return onFile(a, cmd, args, func(ctx context.Context, c *client.Client, path string) error {
				var result tool.SearchResult
				if params.Path = path; !utf8.ValidString(params.Glob + "/" + params.Pattern) {
					return base.UsageError("--glob and --pattern must be UTF-8")
				}
				if err := c.Call(ctx, client.Request{Tool: "search", Params: params, User: true}, &result); err != nil {
					return err
				}
				return reportFound(a, result.Status, path, result, func() { describeSearch(result, base.Subfolder(c.Target().Workspace)) })
			})
		},
	}
	flags := command.Flags()
	flags.StringVarP(&params.Glob, "glob", "g", "", "choose files by name, or with a slash by path; ** crosses folders")
	flags.StringVarP(&params.Pattern, "pattern", "e", "", "show the lines that match this RE2 expression")
	flags.BoolVarP(&params.Literal, "literal", "F", false, "take the pattern as plain text")
	flags.BoolVarP(&params.IgnoreCase, "ignore-case", "i", false, "ignore case in the pattern")
	flags.BoolVar(&params.All, "all", false, "also enter .git, node_modules and site-packages")
	flags.IntVar(&params.MaxResults, "max-results", tool.DefaultSearchResults, "stop after this many matches")
	command.MarkFlagsOneRequired("glob", "pattern")
	return command
}

// describeSearch names each match as the other commands would take it from here.
func describeSearch(result tool.SearchResult, here string) {
	for _, m := range result.Matches {
		if path, _ := filepath.Rel(here, m.Path); m.Line == 0 {
			base.Say("%s", path)
		} else {
			base.Say("%s:%d:%s", path, m.Line, strings.ReplaceAll(m.Text, "\t", "    "))
		}
	}
	if result.Truncated {
		base.Warn("the search was cut short at a limit", "narrow it, or raise --max-results")
	}
}

// RemoveCommand is `realmctl remove`.
func RemoveCommand(a *base.App) *cobra.Command {
	var params tool.RemoveParams
	command := &cobra.Command{
		Use: "remove PATH [--recursive]", Short: "Remove a file, link or folder of the workspace", Args: cobra.ExactArgs(1),
		Example: "  realmctl remove notes.txt\n  realmctl remove -r build",
		RunE: func(cmd *cobra.Command, args []string) error {
			return onFile(a, cmd, args, func(ctx context.Context, c *client.Client, path string) error {
				var result tool.RemoveResult
				params.Path = path
				err := c.Call(ctx, client.Request{Tool: "remove", Params: params, User: true}, &result)
				if showWarning(result.Warning, result.Notices); err != nil {
					return err
				}
				return reportFound(a, result.Status, path, result, func() {
					if result.Removed > 1 {
						base.Say("removed %s and %d more below it", result.Path, result.Removed-1)
					} else {
						base.Say("removed %s", result.Path)
					}
				})
			})
		},
	}
	command.Flags().BoolVarP(&params.Recursive, "recursive", "r", false, "also remove what a folder holds")
	return command
}
