package base

import (
	"errors"
	"fmt"
	"os"

	"realm/spec"
)

// Exit statuses. A command that runs another has its own, since it must leave
// the small numbers to that one.
const (
	ExitRefused = 1
	exitUsage   = 2
	exitTimeout = 124
	exitNotRun  = 125
)

// RunsCommand is the annotation of a command that runs another.
const RunsCommand = "runs-command"

// ExitStatus ends realmctl with a status and no further message.
type ExitStatus int

func (e ExitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// UsageError is bad usage that only the command itself can see.
type UsageError string

func (e UsageError) Error() string { return string(e) }

// Finish prints the error that a command ended with, and returns the exit status.
// The command is named as the user would type it; runsAnother is for the likes of exec.
func (a *App) Finish(err error, command string, runsAnother bool) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[ExitStatus](err); ok {
		return int(status)
	}
	status := ExitRefused
	if _, misused := errors.AsType[UsageError](err); misused {
		status = exitUsage
		fmt.Fprintf(os.Stderr, "realmctl: %v\nhint: see `%s --help`\n", err, command)
	} else {
		a.refuse(spec.Classify(err, spec.Internal))
	}
	switch {
	case !runsAnother:
		return status
	case spec.CodeOf(err) == spec.ToolTimeout:
		return exitTimeout
	}
	return exitNotRun
}
