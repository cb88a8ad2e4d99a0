package gitdir

import (
	"path"
	"slices"
	"strings"
)

// builtinStrategies are part of git. For any other NAME it runs git-merge-NAME,
// from PATH or, if NAME has a slash, from the checkout.
var builtinStrategies = []string{"ort", "recursive", "resolve", "octopus", "ours", "subtree"}

// inertSteps are the steps of a to-do list that run nothing, with their letters.
var inertSteps = strings.Fields("pick p revert edit e reword r fixup f squash s break b label l reset t merge m update-ref u noop drop d")

// todoRuns returns the lines of a rebase's or sequencer's to-do list that make git
// run a command. No step can name a strategy.
//
// Git runs nothing from a list with a step that it does not know, but a later
// git may know more. So any other word counts too. A line that starts with
// neither a letter nor a digit is a comment, for some core.commentChar.
func todoRuns(todo []byte) (lines []string) {
	for line := range strings.SplitSeq(string(todo), "\n") {
		line = strings.Trim(line, blank)
		step := line[:len(line)-len(strings.TrimLeft(line, keyword))]
		if step != "" && step[0] != '-' && !slices.Contains(inertSteps, step) {
			lines = append(lines, line)
		}
	}
	return lines
}

// readers gives, by the last two segments of a file's path, what it would have
// git run. The folder before them may be a linked worktree's or a submodule's.
var readers = map[string]func(content []byte) []string{
	"rebase-merge/git-rebase-todo": todoRuns,
	"sequencer/todo":               todoRuns,
	"rebase-merge/strategy":        strategyRuns,
	"rebase-apply/strategy":        strategyRuns,
	"rebase-apply/apply-opt":       applyOptionRuns,
	"sequencer/opts":               sequencerOptionRuns,
	"remotes/*":                    remoteRuns,
	"branches/*":                   remoteRuns,
}

func readerOf(rel string) func([]byte) []string {
	// The gate asks for every folder above every change, so most must cost no allocation.
	first, rest, below := strings.Cut(rel, "/")
	if !below || strings.Contains(rest, "/") && first != "worktrees" && first != "modules" {
		return nil
	}
	parts := strings.Split(rel, "/")
	dir := parts[len(parts)-2]
	if read := readers[dir+"/"+path.Base(rel)]; read != nil || len(parts) > 2 {
		return read
	}
	return readers[dir+"/*"]
}

// MayRun reports whether the content of a file in a git folder can make git run
// something. It leaves out config files, hooks, and the files that point to
// another git folder.
func MayRun(rel string) bool { return readerOf(rel) != nil }

// Obeyed returns what git would run because the file rel has this content.
func Obeyed(rel string, content []byte) []string {
	if read := readerOf(rel); read != nil {
		return read(content)
	}
	return nil
}

func strategyRuns(content []byte) []string {
	name := strings.TrimRight(string(content), "\r\n")
	if name == "" || slices.Contains(builtinStrategies, name) {
		return nil
	}
	return []string{"git-merge-" + name}
}

func sequencerOptionRuns(content []byte) (runs []string) {
	config, err := ParseConfig(content)
	if err != nil {
		return []string{"options that cannot be read"}
	}
	for _, s := range config {
		if s.Name == "strategy" {
			runs = append(runs, strategyRuns([]byte(s.Value))...)
		}
	}
	return runs
}

// applyOptionRuns finds options that git am does not itself save for git apply,
// which has some that write outside the checkout. Git takes any unique prefix.
func applyOptionRuns(content []byte) (runs []string) {
	for _, word := range shellWords(string(content)) {
		name, _, _ := strings.Cut(word.text, "=")
		saved := strings.Fields("--whitespace --ignore-space-change --ignore-whitespace --directory --exclude --include --reject")
		if strings.HasPrefix(name, "--") && !slices.Contains(saved, name) {
			runs = append(runs, "git apply "+word.text)
		}
	}
	return runs
}

// remoteRuns reads the files that defined remotes before config did.
func remoteRuns(content []byte) (runs []string) {
	for line := range strings.Lines(string(content)) {
		if url := strings.TrimSpace(strings.TrimPrefix(line, "URL:")); !hasAnyPrefix(line, "Push:", "Pull:") && !plainURL(url) {
			runs = append(runs, url)
		}
	}
	return runs
}
