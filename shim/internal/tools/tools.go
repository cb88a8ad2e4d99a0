// Package tools has the shim's side of every tool. Each is one line of Table,
// and the functions that the line names. Package dispatch calls them, and writes
// the audit lines. In all of them r is a call before its admission line, and a
// is the same call after it.
package tools

import (
	"realm/internal/cause"
	"realm/internal/launch"
	"realm/internal/packages"
	"realm/shim/internal/dispatch"
	"realm/shim/tool"
)

type (
	request  = dispatch.Request
	admitted = dispatch.Admitted
	action   = dispatch.Action
	// takes is a tool with parameters of type P.
	takes[P any] = dispatch.Tool[P]
	nothing      = struct{}
)

// Table returns the tools for one session.
func Table() dispatch.Table {
	hosts := &agents{}
	return dispatch.Table{
		"exec":       takes[tool.ExecParams]{Needs: dispatch.Active, Check: checkExec, Run: hosts.exec},
		"job_start":  takes[tool.JobStartParams]{Needs: dispatch.Active, Check: checkJobStart, Plan: jobStart},
		"job_output": takes[tool.JobOutputParams]{Check: checkJobOutput, Plan: jobOutput},
		"job_stop":   takes[tool.JobStopParams]{Plan: jobStop},
		cause.Tool:   takes[cause.Clues]{Run: hosts.whyFailed},

		"read":   takes[tool.ReadParams]{Interruptible: true, Check: checkRead, Plan: read},
		"list":   takes[tool.ListParams]{Interruptible: true, Check: checkList, Plan: list},
		"search": takes[tool.SearchParams]{Interruptible: true, Check: checkSearch, Plan: search},
		"write":  takes[tool.WriteParams]{Needs: dispatch.ByMode, Interruptible: true, Check: checkWrite, Plan: write},
		"edit":   takes[tool.EditParams]{Needs: dispatch.ByMode, Interruptible: true, Check: checkEdit, Plan: edit},
		"remove": takes[tool.RemoveParams]{Needs: dispatch.ByMode, Interruptible: true, Check: checkRemove, Plan: remove},

		"status": takes[nothing]{Run: status},
		"retry":  takes[nothing]{Run: retry},

		// The user may restore anything, in any state: a broken sandbox is when they need to.
		"undo":             takes[tool.UndoParams]{Needs: dispatch.ByModeForAgents, Interruptible: true, Check: checkUndo, Plan: undo},
		"diff":             takes[tool.DiffParams]{Interruptible: true, Check: checkDiff, Plan: withHistory(diff)},
		"history":          takes[tool.HistoryParams]{Check: checkHistory, Plan: withHistory(listHistory)},
		"checkpoint":       takes[tool.CheckpointParams]{UserOnly: true, Interruptible: true, Check: checkCheckpoint, Plan: withHistory(takeCheckpoint)},
		"checkpoint_calls": takes[nothing]{UserOnly: true, Plan: withHistory(checkpointCalls)},

		"fork_new":    takes[tool.ForkParams]{UserOnly: true, Interruptible: true, Check: checkFork, Run: forkNew},
		"fork_status": takes[tool.ForkParams]{UserOnly: true, Interruptible: true, Check: checkFork, Plan: forkStatus},
		"fork_diff":   takes[tool.ForkDiffParams]{UserOnly: true, Interruptible: true, Check: checkForkDiff, Plan: forkDiff},
		"fork_accept": takes[tool.ForkAcceptParams]{UserOnly: true, Interruptible: true, Check: checkForkAccept, Plan: forkAccept},

		"allow":   takes[tool.AllowParams]{UserOnly: true, Check: checkAllow, Plan: allow},
		"revoke":  takes[tool.RevokeParams]{UserOnly: true, Check: checkRevoke, Plan: revoke},
		"reload":  takes[tool.ReloadParams]{UserOnly: true, Check: checkKeyEnv, Plan: reload},
		"forward": takes[tool.ForwardParams]{UserOnly: true, Check: checkForward, Plan: forward},

		packages.Tool: takes[nothing]{UserOnly: true, Plan: reloadPackages},

		launch.Prepare:   takes[launch.Params]{Needs: dispatch.Active, UserOnly: true, Check: checkAgent, Run: hosts.prepare},
		launch.Summarize: takes[nothing]{UserOnly: true, Run: hosts.summarize},

		"approve":        takes[nothing]{UserOnly: true, Interruptible: true, Check: checkApprove, Run: approve},
		"approve_answer": takes[tool.AnswerParams]{UserOnly: true, Plan: approveAnswer},

		"why_path":           takes[tool.WhyPathParams]{UserOnly: true, Check: checkWhyPath, Run: whyPath},
		"quarantine_list":    takes[nothing]{UserOnly: true, Run: quarantineList},
		"quarantine_restore": takes[tool.RestoreParams]{UserOnly: true, Plan: quarantineRestore},
	}
}
