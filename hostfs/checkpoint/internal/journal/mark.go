package journal

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// Mark is what an agent inside says of its own work. It names steps and grants nothing.
type Mark string

// The marks.
const (
	// MarkPrompt begins a turn, and MarkStop ends it.
	MarkPrompt Mark = "prompt"
	MarkStop   Mark = "stop"
	// MarkTool begins a tool call, which is one step until MarkDone.
	MarkTool Mark = "tool"
	MarkDone Mark = "done"
)

// ticksPerSecond is the unit of a process's start time in /proc, on every architecture.
const ticksPerSecond = 100

// Mark ends the step of the last tool call, and what the agent itself has written.
func (src *Source) Mark(kind Mark, label string) {
	j := src.j
	j.mu.Lock()
	defer j.mu.Unlock()
	if src.returned || j.closing() {
		return
	}
	// Of tool calls that overlap, the last one has the changes until all are done.
	if kind == MarkDone && src.tools > 1 {
		src.tools--
		return
	}
	src.tool.end()
	src.step.end()
	for _, s := range src.trees {
		if s.pauses {
			s.end()
		}
	}
	if kind != MarkTool {
		src.tools = 0
	}
	if kind == MarkPrompt || kind == MarkStop {
		src.Call.Turn = 0
	}
	if kind != MarkPrompt && kind != MarkTool {
		return
	}
	call := src.Call
	call.By, call.Summary = call.By+"/"+src.Agent, label
	s := j.newStep(src, call)
	s.info.Mark = kind
	if s.advance(); kind == MarkPrompt {
		src.Call.Turn = s.info.ID
		s.end()
		return
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	src.tool, src.tools, src.toolBegan = s, src.tools+1, now.Nano()/(1e9/ticksPerSecond)
}

// inTool reports whether a tree's changes are the running tool call's. A server
// that an earlier one started keeps its own steps.
func (src *Source) inTool(t *tree) bool {
	if !src.tool.takesMore() {
		return false
	} else if t == nil || t.own {
		return true
	}
	began, _ := strconv.ParseInt(t.command.start, 10, 64)
	return began >= src.toolBegan
}
