package journal

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"realm/spec/change"
)

const (
	// maxSources calls are remembered, for the processes that they left running.
	maxSources = 4096
	// maxProcesses of one call are remembered for processLife, after which a pid
	// may be another process's, or run another program.
	maxProcesses, processLife = 4096, time.Second
)

// Origin describes a call whose changes are to be recorded.
type Origin struct {
	Call Call
	// Number is the change.Actor's, or 0 if only Realm itself makes the changes.
	Number uint64
	// Summarize, if set, gives Call.Summary at the first change.
	Summarize func() string
	// Describe words a command that a shell or an agent inside has started. If it
	// is set, each such command is a step of its own.
	Describe func(argv []string) string
	// Hosts says that the call's own process is an agent, whatever its name.
	Hosts bool
	// Agent is that agent's name, if the user started it by one.
	Agent string
}

// Source is a call, with the steps that it and its descendants make.
type Source struct {
	Origin
	j *Journal
	// step is the call's own, and returned says that the call has.
	step     *Step
	returned bool
	// trees has the steps of the commands, shells and agents within it.
	trees     map[processID]*Step
	processes map[int]placed
	// tool is the step of the tool call that began at toolBegan, in the ticks of
	// /proc, and tools counts those that are not done.
	tool      *Step
	toolBegan int64
	tools     int
}

type placed struct {
	tree *tree
	at   int64
}

// Begin costs nothing until the call changes something. End must follow.
func (j *Journal) Begin(o Origin) *Source {
	j.mu.Lock()
	defer j.mu.Unlock()
	src := &Source{Origin: o, j: j}
	if o.Number == 0 {
		return src
	}
	if j.sources[o.Number] = src; len(j.sources) > 2*maxSources {
		maps.DeleteFunc(j.sources, func(n uint64, old *Source) bool { return old.returned && n+maxSources < o.Number })
	}
	return src
}

// Finish says that an undo has done all that it had to.
func (src *Source) Finish() {
	src.j.mu.Lock()
	defer src.j.mu.Unlock()
	if src.step != nil {
		src.step.info.Unfinished = false
	}
}

// End ends the call's steps, and returns the number of the last that changed
// something, or 0. What its descendants do from now on makes later steps.
func (src *Source) End() (id int) {
	src.j.mu.Lock()
	defer src.j.mu.Unlock()
	for _, s := range slices.Clone(src.j.steps) {
		if s.source == src {
			if s.end(); s.count > 0 {
				id = max(id, s.info.ID)
			}
		}
	}
	src.returned, src.step, src.tool, src.trees, src.processes, src.Call.Turn = true, nil, nil, nil, nil, 0
	return id
}

// Losses returns, once, what could not be kept for this call and for those that have returned.
func (src *Source) Losses() (losses []Loss) {
	src.j.mu.Lock()
	defer src.j.mu.Unlock()
	src.j.losses = slices.DeleteFunc(src.j.losses, func(l Loss) bool {
		if l.source == src || l.source.returned {
			losses = append(losses, l)
		}
		return l.source == src || l.source.returned
	})
	return losses
}

func (j *Journal) stepOf(actor change.Actor) *Step {
	src := j.sources[actor.Call]
	if src == nil {
		src = &Source{j: j, returned: true, Origin: Origin{Call: Call{Session: j.Session, Summary: "a process"}}}
		j.sources[actor.Call] = src
	}
	var t *tree
	if src.Describe != nil && actor.Pid != 0 {
		t = src.treeOf(actor.Pid)
	}
	if src.inTool(t) {
		return src.tool
	} else if t != nil {
		return src.stepIn(t)
	}
	return src.own()
}

func (s *Step) takesMore() bool {
	if s.running() && len(s.entries) >= maxEntries {
		s.end()
	}
	return s.running()
}

func (src *Source) own() *Step {
	if src.step.takesMore() {
		return src.step
	}
	if src.Summarize != nil {
		src.Call.Summary, src.Summarize = src.Summarize(), nil
	}
	call := src.Call
	if src.returned {
		call.Summary += " (left running)"
	}
	src.step = src.j.newStep(src, call)
	src.step.pauses = src.returned
	return src.step
}

func (src *Source) treeOf(pid int) *tree {
	known, ok := src.processes[pid]
	if !ok || since(known.at) > processLife {
		if src.processes == nil || len(src.processes) > maxProcesses {
			src.processes = map[int]placed{}
		}
		known = placed{findTree(pid, src.Hosts), time.Now().UnixNano()}
		src.processes[pid] = known
	}
	return known.tree
}

func (src *Source) stepIn(t *tree) *Step {
	if s := src.trees[t.key]; s.takesMore() {
		return s
	}
	// What a shell or agent writes itself after this command is a later step.
	if !t.own {
		src.trees[t.host.processID].end()
	}
	maps.DeleteFunc(src.trees, func(_ processID, s *Step) bool { return !s.running() })
	call := src.Call
	host := t.host.name()
	if t.top && src.Agent != "" {
		host = src.Agent
	}
	call.By, call.Summary = call.By+"/"+host, src.Describe(t.command.argv)
	if t.own || t.command.forked {
		call.Summary = host + " itself"
	}
	s := src.j.newStep(src, call)
	if s.leader, s.pauses = t.command.processID, t.own; src.trees == nil {
		src.trees = map[processID]*Step{}
	}
	if src.trees[t.key] = s; t.command.forked && !src.j.closing() {
		src.j.workers.Go(func() { src.awaitExec(s) })
	}
	return s
}

// awaitExec names a command whose first change was its shell's redirection,
// which comes between fork and exec. A command can end within a millisecond,
// sooner than time.Sleep returns.
func (src *Source) awaitExec(s *Step) {
	for range 500 {
		p, ok := readProcess(s.leader.pid)
		if !ok || p.processID != s.leader {
			return
		}
		if !p.forked && (len(p.argv) > 0 || p.dead) {
			if len(p.argv) == 0 {
				p.argv = []string{p.comm}
			}
			src.j.mu.Lock()
			defer src.j.mu.Unlock()
			s.info.Summary = src.Describe(p.argv)
			s.logInfo()
			return
		}
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 50_000}, nil)
	}
}
