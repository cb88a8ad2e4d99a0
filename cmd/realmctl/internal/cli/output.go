package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"realm/cmd/realmctl/internal/text"
	"realm/internal/hint"
	"realm/spec"
)

// report prints value under --json, on one line, and otherwise calls describe.
func (a *app) report(value any, describe func()) error {
	if !a.json {
		describe()
		return nil
	}
	a.reported = true
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return spec.Errorf(spec.IOFailed, "cannot print the result: %w", err)
	}
	return nil
}

// hintedFork is named in the commands that say and warn suggest. It is set before any command runs.
var hintedFork string

// say prints one line, in which no argument can act on the terminal.
func say(format string, args ...any) {
	fmt.Println(text.Plain(fmt.Sprintf(hint.InFork(format, hintedFork), args...)))
}

// warn is say for stderr, with the next step if there is one.
func warn(message, next string) {
	fmt.Fprintln(os.Stderr, "realmctl:", text.Plain(message))
	if next != "" {
		fmt.Fprintln(os.Stderr, "hint:", text.Plain(hint.InFork(next, hintedFork)))
	}
}

func (a *app) refuse(e *spec.Error) {
	warn(e.Error(), e.Hint)
	if a.json && !a.reported {
		_ = a.report(map[string]any{"error": e}, nil)
	}
}

func showNotices(notices []spec.Notice) {
	for _, n := range notices {
		warn("notice: "+n.Message, n.Hint)
	}
}

// table prints rows in aligned columns.
func table(rows [][]string) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Plain(cell)
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	_ = w.Flush()
}
