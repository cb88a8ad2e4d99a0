package history

import (
	"fmt"
	"os"

	"realm/cmd/realmctl/internal/text"
	"realm/shim/tool"
)

// shownLeftOut keeps a list of ignored paths from burying what a command reports.
const shownLeftOut = 10

// ShowLeftOut prints the first paths that a command passed over, each with its reason.
func ShowLeftOut(to *os.File, label string, paths []tool.LeftOut, count int) {
	for _, p := range paths[:min(len(paths), shownLeftOut)] {
		fmt.Fprintln(to, text.Plain(fmt.Sprintf("%s: %s (%s)", label, p.Path, p.Reason)))
	}
	if count > shownLeftOut {
		fmt.Fprintf(to, "%s: %d more, which --json lists\n", label, count-shownLeftOut)
	}
}

// DescribeCounts words the size of a change.
func DescribeCounts(n tool.ChangeCounts) string {
	return fmt.Sprintf("%d added, %d changed, %d deleted", n.Added, n.Changed, n.Deleted)
}

// ChangeRows has a row for each change: its kind, its path and its size.
func ChangeRows(changes []tool.PathChange, counts tool.ChangeCounts) (rows [][]string) {
	for _, c := range changes {
		path, size := c.Path, ""
		if c.Kind == "dir" {
			path += "/"
		}
		if c.Insertions+c.Deletions > 0 {
			size = fmt.Sprintf("+%d -%d", c.Insertions, c.Deletions)
		} else if c.Binary {
			size = "binary"
		}
		rows = append(rows, []string{c.Change, path, size})
	}
	if more := counts.Added + counts.Changed + counts.Deleted - len(changes); more > 0 {
		rows = append(rows, []string{"and", fmt.Sprint(more, " more")})
	}
	return rows
}
