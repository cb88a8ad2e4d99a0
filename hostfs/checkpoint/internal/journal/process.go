package journal

import (
	"bytes"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"realm/spec/profile"
)

const (
	// maxAncestors bounds the climb from a writer to its call.
	maxAncestors = 64
	// maxProcBytes is read of a file in /proc, a command line included.
	maxProcBytes = 4096
	maxNameBytes = 32
	// forkedNoExec is the kernel's PF_FORKNOEXEC.
	forkedNoExec = 0x40
)

var (
	shells = []string{"sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish"}
	agents = []string{"claude", "codex", "gemini", "opencode", "omp", "aider", "goose", "amp", "copilot", "cursor-agent"}
)

// processID tells a process from a later one with its pid.
type processID struct {
	pid   int
	start string
}

// process is what /proc says, which the process itself can mostly choose.
type process struct {
	processID
	parent, group int
	comm          string
	argv          []string
	forked, dead  bool
}

func readProc(pid int, name string) []byte {
	f, err := os.Open("/proc/" + strconv.Itoa(pid) + "/" + name)
	if err != nil {
		return nil
	}
	defer f.Close()
	data := make([]byte, maxProcBytes)
	n, _ := io.ReadFull(f, data)
	return data[:n]
}

// readStat reads the fields of proc_pid_stat(5), counted from the last parenthesis.
func readStat(pid int) (p process, ok bool) {
	stat := readProc(pid, "stat")
	from, to := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[to+1:]))
	if from < 0 || to < from || len(fields) < 20 {
		return p, false
	}
	flags, _ := strconv.ParseUint(fields[6], 10, 64)
	p = process{processID: processID{pid, fields[19]}, comm: string(stat[from+1 : to]), forked: flags&forkedNoExec != 0, dead: fields[0] == "Z"}
	p.parent, _ = strconv.Atoi(fields[1])
	p.group, _ = strconv.Atoi(fields[2])
	return p, true
}

func readProcess(pid int) (process, bool) {
	p, ok := readStat(pid)
	if line := strings.TrimRight(string(readProc(pid, "cmdline")), "\x00"); line != "" {
		p.argv = strings.Split(line, "\x00")
	}
	return p, ok
}

func (id processID) alive() bool {
	p, ok := readStat(id.pid)
	return ok && p.processID == id && !p.dead
}

// isInit reports whether pid is the first process of its pid namespace.
func isInit(pid int) bool {
	_, rest, _ := bytes.Cut(readProc(pid, "status"), []byte("\nNSpid:"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return bytes.HasSuffix(line, []byte("\t1"))
}

// isKeeper reports whether pid is the process that gives an agent job control.
func isKeeper(pid int) bool {
	return bytes.HasPrefix(readProc(pid, "cmdline"), []byte(profile.Supervisor+"\x00"+profile.Keep+"\x00"))
}

// AgentName returns the agent that argv runs, itself or through an interpreter, or "".
func AgentName(argv []string) string {
	for i, arg := range argv {
		name := strings.TrimSuffix(path.Base(arg), ".js")
		switch {
		case slices.Contains(agents, name):
			return name
		case i == 0 && !slices.Contains([]string{"node", "bun", "python", "npx"}, strings.TrimRight(name, "0123456789.")):
			return ""
		case i > 0 && !strings.HasPrefix(arg, "-"):
			return ""
		}
	}
	return ""
}

// TakesCommands reports whether argv starts an agent, or a shell that has no script.
func TakesCommands(argv []string) bool { return (&process{argv: argv}).takesCommands() }

// takesCommands holds for an agent, and for a shell that was given no script.
func (p *process) takesCommands() bool {
	if p.forked || len(p.argv) == 0 {
		return false
	}
	hasScript := slices.ContainsFunc(p.argv[1:], func(arg string) bool {
		return !strings.HasPrefix(arg, "-") || !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c")
	})
	return AgentName(p.argv) != "" || !hasScript && slices.Contains(shells, strings.TrimPrefix(path.Base(p.argv[0]), "-"))
}

func (p *process) name() string {
	name := AgentName(p.argv)
	if name == "" {
		name = p.comm
	}
	return strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "?")
}

// tree is a command that a shell or an agent has started, with its descendants.
type tree struct {
	// key is the same for all of its processes.
	key           processID
	host, command process
	// own says that it is the host's own doing, and no command's.
	own bool
	// top says that the host is the call's own process.
	top bool
}

// findTree climbs from a process to the nearest that takes commands. With
// topHosts set, the topmost in the container does. It returns nil if none does.
func findTree(pid int, topHosts bool) *tree {
	var below process
	for depth := range maxAncestors {
		p, ok := readProcess(pid)
		if !ok {
			return nil
		}
		top := p.parent == os.Getpid() || p.parent == 0 || isInit(p.parent) || topHosts && isKeeper(p.parent)
		if !p.takesCommands() && (!top || !topHosts) {
			if top {
				return nil
			}
			below, pid = p, p.parent
			continue
		}
		if depth == 0 {
			return &tree{key: p.processID, host: p, command: p, own: true, top: top}
		}
		t := &tree{key: below.processID, host: p, command: below, top: top}
		// A shell with job control gives the commands of a pipeline one group.
		if below.group != p.group {
			t.key = processID{pid: below.group}
		}
		return t
	}
	return nil
}
