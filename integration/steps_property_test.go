package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

const (
	modelFiles, modelCells = 3, 8
	// blankFile has its cells three lines apart, so that edits to two of them never touch.
	blankFile = `for c in 0 1 2 3 4 5 6 7; do printf 'cell%s=start\nbelow %s\nunder %s\n' $c $c $c; done`
)

// edit is what one actor's writes in a row made of a cell.
type edit struct{ actor, before, after string }

// cell is a line of a shared file, or a whole file. An empty value is the line as it began, or no file.
type cell struct {
	value string
	edits []edit
}

type model map[string]cell

func (m model) write(name, actor, value string) {
	c := m[name]
	if last := len(c.edits) - 1; last < 0 || c.edits[last].actor != actor {
		c.edits = append(c.edits, edit{actor: actor, before: c.value})
	}
	c.value, c.edits[len(c.edits)-1].after = value, value
	m[name] = c
}

// next makes a random edit, and returns the script that does it.
func (m model) next(random *rand.Rand, actor string, serial int) string {
	value := fmt.Sprint(actor, "-", serial)
	if random.IntN(3) > 0 {
		file, line := fmt.Sprint("shared", random.IntN(modelFiles)), fmt.Sprint("cell", random.IntN(modelCells))
		m.write(file+":"+line, actor, value)
		change := fmt.Sprintf("'s/^%s=.*/%[1]s=%s/' %s", line, value, file)
		// Editors save by a rename or in place.
		return []string{"sed -i " + change, "text=$(sed " + change + `); echo "$text" >` + file}[random.IntN(2)]
	}
	file := fmt.Sprint("whole", random.IntN(2*modelCells))
	if m[file].value != "" && random.IntN(2) == 0 {
		m.write(file, actor, "")
		return "rm " + file
	}
	m.write(file, actor, value)
	return "echo =" + value + " >" + file
}

// without takes back actor's edits. There is a conflict where a cell is neither as an edit left it nor as it found it.
func (m model) without(actor string) (_ model, conflict bool) {
	reverted := model{}
	for name, c := range m {
		for _, e := range slices.Backward(c.edits) {
			if e.actor == actor && e.before != e.after {
				conflict = conflict || c.value != e.after && c.value != e.before
				c.value = e.before
			}
		}
		reverted[name] = c
	}
	return reverted, conflict
}

// check compares the model with the workspace.
func (m model) check(r *rig.Rig) {
	r.T.Helper()
	var want []string
	for name, c := range m {
		if c.value != "" && strings.Contains(name, ":") {
			want = append(want, name+"="+c.value)
		} else if c.value != "" {
			want = append(want, name+":="+c.value)
		}
	}
	slices.Sort(want)
	r.Host("grep -H = * | grep -v =start | LC_ALL=C sort").Prints(strings.Join(want, "\n"))
	r.Host("cat shared* | wc -l").Prints(strconv.Itoa(modelFiles * modelCells * 3))
}

func TestUndoInAnyOrderLosesNobodyElsesWork(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		reverted, refused, raced := 0, 0, 0
		for seed := range rig.Count(4, 60) {
			t.Log("seed", seed)
			random, m := rand.New(rand.NewPCG(uint64(seed), 12)), model{}
			r.Host(`realmctl down; rm -rf ./* "$1"/checkpoints; for f in 0 1 2; do `+blankFile+` >shared$f; done`, r.State).OK()
			for round := range 3 {
				actors := []string{fmt.Sprint("left", round), fmt.Sprint("right", round), "host"}
				calls := []*openCall{startCall(r, actors[0]), startCall(r, actors[1])}
				for i := range 9 {
					if who := random.IntN(3); who == 2 {
						r.Host(m.next(random, "host", round*10+i)).OK()
					} else {
						calls[who].run(m.next(random, actors[who], i))
					}
				}
				calls[0].end()
				calls[1].end()
			}
			m.check(r)
			steps := stepsOf(r)
			random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
			for _, step := range steps {
				if random.IntN(4) == 0 {
					r.Ctl("down").OK()
				}
				_, actor, _ := strings.Cut(step.Summary, ": ")
				actor, _, _ = strings.Cut(actor, ";")
				result := r.Ctl("undo", "--step", strconv.Itoa(step.ID))
				if rest, conflict := m.without(actor); conflict {
					result.Refused(spec.UndoConflict)
					refused++
				} else if strings.Contains(result.Stderr, "wrote it at the same time") {
					// On a busy machine, the host's write can come before the shim has copied the file
					// that the step closed. The undo must then change nothing.
					result.Refused(spec.UndoConflict)
					raced++
				} else {
					result.OK()
					m = rest
					reverted++
				}
				m.check(r)
			}
		}
		if reverted == 0 || refused == 0 || raced > 1+reverted/100 {
			t.Errorf("%d undos went through, %d were refused for a conflict, and %d for a write that came too soon", reverted, refused, raced)
		}
	})
}
