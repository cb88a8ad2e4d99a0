package agent

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"

	"realm/shim/tool"
	"realm/spec"
)

// Instructions introduce the tools to a model.
const Instructions = "Realm gives you one project folder, the workspace, and a Linux sandbox around it. " +
	"Use Realm's tools for every command and every file operation. Paths are relative to the workspace, or absolute within it. " +
	"Nothing outside the workspace can be changed, credential files such as .env cannot be read, and the network reaches only what the user has allowed. " +
	"A refusal gives a code and a hint: follow the hint or tell the user, and do not look for a way around it."

// Tool is one of the dispatcher's tools as a model is told of it.
type Tool struct {
	Name, Title, Description string
	// Output describes refusals too.
	Input, Output *Schema
	// ReadOnly, Destructive, Idempotent and OpenWorld are MCP's hints.
	ReadOnly, Destructive, Idempotent, OpenWorld bool

	// render fails if it cannot decode the value.
	render func(*text, []byte) error
}

// Tools returns the catalogue, which must not be changed. It is built on first
// use, so that it adds nothing to the start of other commands.
func Tools() []Tool { return catalogue() }

var catalogue = sync.OnceValue(func() []Tool {
	return slices.Concat(commandTools(), fileTools(), changeTools(), sessionTools())
})

// define completes t from its parameters P and its value V.
func define[P, V any](t Tool, parameters help, render func(*text, *V)) Tool {
	t.Input, t.Output = schemaOf(reflect.TypeFor[P](), parameters), schemaOf(reflect.TypeFor[V](), nil)
	t.Output.Properties["error"] = schemaOf(reflect.TypeFor[spec.Error](), nil)
	if t.Output.Properties["truncated"] != nil {
		t.Output.Properties["next"] = &Schema{Type: "string", Description: "How to get what was left out."}
	}
	if t.Name == "read" {
		t.Output.Properties["nextLine"] = &Schema{Type: "integer", Description: "The startLine to go on from."}
	}
	t.render = func(out *text, encoded []byte) error {
		value := new(V)
		err := json.Unmarshal(encoded, value)
		if err == nil {
			render(out, value)
		}
		return err
	}
	return t
}

const (
	argvHelp   = `The program and its arguments, run without a shell: ["go", "test", "./..."]. Give this or script.`
	scriptHelp = "A bash script, for pipes, globs and redirections. Give this or argv."
	cwdHelp    = "The folder to run in. Default: the workspace."
	handleHelp = "The handle that job_start returned."
	untilHelp  = `Return as soon as the output holds this plain text, such as "Listening on".`
	pathHelp   = "Relative to the workspace, or absolute within it."
	matchHelp  = "Go ahead only if the file still has this SHA-256, as read returned it."
)

func commandTools() []Tool {
	waitHelp := fmt.Sprintf("How long to wait for until or for the job's exit, in milliseconds, up to %d. Default: 30000 with until, else no wait.", tool.MaxJobWaitMs)
	return []Tool{
		define[tool.ExecParams](Tool{
			Name: "exec", Title: "Run a command", Destructive: true, OpenWorld: true,
			Description: "Run a command in the sandbox and wait for it. Returns its exit code, stdout and stderr; a non-zero exit code is a result, not a refusal. " +
				"Each call starts afresh: cd and exported variables do not carry over, but files do. There is no terminal. " +
				"Of long output only the start and the end are kept, so redirect it to a file and search that. " +
				"For a server, a watcher or anything else that does not end by itself, use job_start.",
		}, help{
			"argv": argvHelp, "script": scriptHelp, "cwd": cwdHelp,
			"stdin":     "Text for the command's standard input. Default: none.",
			"timeoutMs": fmt.Sprintf("Kill the command and its children after this many milliseconds. Default: %d.", DefaultTimeoutMs),
		}, (*text).exec),
		define[tool.JobStartParams](Tool{
			Name: "job_start", Title: "Start a background command", Destructive: true, OpenWorld: true,
			Description: "Start a command in the background, such as a dev server or a long build, and return a handle for job_output and job_stop. " +
				"Give until to wait for it to be ready. Later commands reach its ports at 127.0.0.1. " +
				"Do not add & or nohup: when the command exits, its children are killed. It has no stdin and no timeout, and ends when you disconnect.",
		}, help{"argv": argvHelp, "script": scriptHelp, "cwd": cwdHelp, "until": untilHelp, "waitMs": waitHelp}, (*text).job),
		define[tool.JobOutputParams](Tool{
			Name: "job_output", Title: "Read a background command", ReadOnly: true,
			Description: "Return what a job has printed since the last call about it, stdout and stderr together, and whether it still runs. " +
				"To wait for some text or for its exit, give until or waitMs rather than calling repeatedly.",
		}, help{"handle": handleHelp, "until": untilHelp, "waitMs": waitHelp}, (*text).job),
		define[tool.JobStopParams](Tool{
			Name: "job_stop", Title: "Stop a background command", Idempotent: true,
			Description: "End a job and its children, with SIGTERM and then SIGKILL. Returns its exit code and its unread output.",
		}, help{"handle": handleHelp}, (*text).job),
	}
}

func fileTools() []Tool {
	write := define[tool.WriteParams](Tool{
		Name: "write", Title: "Write a file", Destructive: true, Idempotent: true,
		Description: "Create a file or replace all its content, atomically. Missing parent folders are made. To change part of a file, use edit.",
	}, help{
		"path": pathHelp, "content": "The whole new content.", "ifMatchSha256": matchHelp,
		"encoding": `"base64" if content is binary data in base64. Default: "utf-8".`,
	}, (*text).write)
	// Only a streamed write goes without, and a model cannot make one.
	write.Input.Required = append(write.Input.Required, "content")
	return []Tool{
		define[tool.ReadParams](Tool{
			Name: "read", Title: "Read a file", ReadOnly: true, Idempotent: true,
			Description: "Read a file, or a range of its lines. Also returns the whole file's SHA-256 and line count. " +
				`A missing file has status "absent", which is not a refusal. Binary content comes in base64.`,
		}, help{
			"path":      pathHelp,
			"startLine": "The first line to return, counting from 1.",
			"endLine":   "The last line to return, inclusive.",
			"maxBytes":  fmt.Sprintf("Return at most this much content, up to %d. Without it, a long file comes in parts.", tool.MaxReadBytes),
		}, (*text).read),
		define[tool.ListParams](Tool{
			Name: "list", Title: "List a folder", ReadOnly: true, Idempotent: true,
			Description: "List a folder's entries in order, hidden ones included. Links are shown, never followed. To find files in a large tree, use search.",
		}, help{"path": pathHelp + " Default: the workspace.", "depth": "How many levels to list. Default: 1."}, (*text).list),
		define[tool.SearchParams](Tool{
			Name: "search", Title: "Search names and content", ReadOnly: true, Idempotent: true,
			Description: "Find files by name with glob, or lines by content with pattern, or give both to search only the files that match. " +
				"Credentials and binary files are not searched.",
		}, help{
			"path":       "The folder or file to search. Default: the workspace.",
			"glob":       `Such as "*.go", which matches names at any depth, or "src/**/*.{ts,tsx}", which matches paths.`,
			"pattern":    "A regular expression in RE2 syntax, matched against each line.",
			"literal":    "Take pattern as plain text.",
			"ignoreCase": "Ignore the case of letters.",
			"all":        "Also search .git and installed dependencies such as node_modules.",
			"maxResults": fmt.Sprintf("Up to %d. Default: %d.", tool.MaxSearchResults, tool.DefaultSearchResults),
		}, (*text).search),
		write,
		define[tool.EditParams](Tool{
			Name: "edit", Title: "Edit a file", Destructive: true,
			Description: "Replace exact text in a file. The edits are made in order, each on the outcome of those before it, and either all are made or none.",
		}, help{
			"path": pathHelp, "edits": "The replacements.", "ifMatchSha256": matchHelp,
			"old": "The text to replace, exactly as in the file, indentation included. It must occur once, unless all is set.",
			"new": "The text to put in its place. Empty deletes it.",
			"all": "Replace every occurrence.",
		}, (*text).write),
		define[tool.RemoveParams](Tool{
			Name: "remove", Title: "Remove a file or folder", Destructive: true, Idempotent: true,
			Description: "Remove a file, a link or a folder. A link's target is left alone.",
		}, help{"path": pathHelp, "recursive": "Remove a folder with all that it holds."}, (*text).remove),
	}
}

func sessionTools() []Tool {
	return []Tool{
		define[struct{}](Tool{
			Name: "status", Title: "Show the sandbox's state", ReadOnly: true, Idempotent: true,
			Description: `Show the workspace's path, the sandbox's state and the reason for it, and its limits. Commands run only in state "active". It answers even if the sandbox could not start.`,
		}, help{}, (*text).status),
		define[struct{}](Tool{
			Name: "retry", Title: "Start the sandbox again", Idempotent: true,
			Description: "Start the sandbox again after it failed or its session ended, reading the user's policy afresh. It leaves a working sandbox as it is, and runs no earlier command again.",
		}, help{}, (*text).status),
	}
}
