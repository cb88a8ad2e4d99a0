// Command chart draws the benchmarks' goals as an SVG picture. It reads their
// output, of which it takes the lines that rig.Goal prints.
package main

import (
	"bufio"
	"fmt"
	"html"
	"os"
	"strings"
)

type goal struct {
	name, unit      string
	figure, allowed float64
}

// The picture's layout, in pixels. A bar that just meets its goal is perGoal long.
const (
	width, top, row = 900, 44, 24
	left, perGoal   = 400, 160
	longest         = 2.0 * perGoal
)

func main() {
	var goals []goal
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var g goal
		if _, err := fmt.Sscanf(lines.Text(), " goal %q: %f %q, at most %f", &g.name, &g.figure, &g.unit, &g.allowed); err == nil {
			goals = append(goals, g)
		}
	}
	if len(goals) == 0 {
		fmt.Fprintln(os.Stderr, "chart: the input has no goals")
		os.Exit(1)
	}
	fmt.Print(draw(goals))
}

func draw(goals []goal) string {
	var b strings.Builder
	bottom := top + row*len(goals)
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13">`+"\n", width, bottom+12)
	b.WriteString(`<title>Each figure as a share of its target. Shorter is better.</title>` + "\n" + `<rect width="100%" height="100%" fill="white"/>` + "\n")
	fmt.Fprintf(&b, `<text x="12" y="24" font-weight="bold">Each figure as a share of its target. Shorter is better.</text>`+"\n")
	for i, g := range goals {
		y, colour, verdict := top+row*i, "#2b7a9e", ""
		if g.figure > g.allowed {
			colour, verdict = "#d1682f", ", missed"
		}
		fmt.Fprintf(&b, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+14, html.EscapeString(g.name))
		fmt.Fprintf(&b, `<rect x="%d" y="%d" width="%.0f" height="18" fill="%s"/>`, left, y, min(longest, perGoal*g.figure/g.allowed), colour)
		fmt.Fprintf(&b, `<text x="%.0f" y="%d">%.3g%s of %.3g%s</text>`+"\n", left+longest+8, y+14, g.figure, html.EscapeString(g.unit), g.allowed, verdict)
	}
	fmt.Fprintf(&b, `<path d="M%d 32V%d" stroke="black" stroke-dasharray="4 3"/><text x="%[1]d" y="24" text-anchor="middle">target</text>`+"\n</svg>\n", left+perGoal, bottom)
	return b.String()
}
