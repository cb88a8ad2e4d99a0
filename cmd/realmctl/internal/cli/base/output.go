package base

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

// Report prints value under --json, on one line, and otherwise calls describe.
func (a *App) Report(value any, describe func()) error {
	if !a.JSON {
		describe()
		return nil
	}
	a.Reported = true
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return spec.Errorf(spec.IOFailed, "cannot print the result: %w", err)
	}
	return nil
}

// HintedFork is named in the commands that Say and Warn suggest. It is set before any command runs.
var HintedFork string

// Say prints one line, in which no argument can act on the terminal.
func Say(format string, args ...any) {
	fmt.Println(text.Plain(fmt.Sprintf(hint.InFork(format, HintedFork), args...)))
}

// Warn is Say for stderr, with the next step if there is one.
func Warn(message, next string) {
	fmt.Fprintln(os.Stderr, "realmctl:", text.Plain(message))
	if next != "" {
		fmt.Fprintln(os.Stderr, "hint:", text.Plain(hint.InFork(next, HintedFork)))
	}
}

func (a *App) refuse(e *spec.Error) {
	Warn(e.Error(), e.Hint)
	if a.JSON && !a.Reported {
		_ = a.Report(map[string]any{"error": e}, nil)
	}
}

// ShowNotices prints a call's notices on stderr.
func ShowNotices(notices []spec.Notice) {
	for _, n := range notices {
		Warn("notice: "+n.Message, n.Hint)
	}
}

// Table prints rows in aligned columns.
func Table(rows [][]string) { fmt.Print(aligned(rows)) }

func aligned(rows [][]string) string {
	var padded, out strings.Builder
	w := tabwriter.NewWriter(&padded, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Plain(cell)
		}
		// An empty last cell keeps its tab, or the rows after it would be aligned apart.
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
	for line := range strings.Lines(padded.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}
