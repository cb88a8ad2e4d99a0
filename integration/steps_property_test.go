package integration

import (
	"fmt"
	"maps"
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

// edit is one actor's write to a cell, which is a line of a shared file or a whole file.
type edit struct{ actor, value string }

// model has each cell's edits, oldest first. An empty value is an absent file.
type model map[string][]edit

// next makes a random edit, and returns the script that does it.
func (m model) next(random *rand.Rand, actor string, serial int) string {
	value := fmt.Sprint(actor, "-", serial)
	if random.IntN(3) > 0 {
		file, cell := fmt.Sprint("shared", random.IntN(modelFiles)), fmt.Sprint("cell", random.IntN(modelCells))
		m[file+":"+cell] = append(m[file+":"+cell], edit{actor, value})
		change := fmt.Sprintf("'s/^%s=.*/%[1]s=%s/' %s", cell, value, file)
		// Editors save by a rename or in place.
		return []string{"sed -i " + change, "text=$(sed " + change + `); echo "$text" >` + file}[random.IntN(2)]
	}
	file := fmt.Sprint("whole", random.IntN(2*modelCells))
	if m.value(file) != "" && random.IntN(2) == 0 {
		m[file] = append(m[file], edit{actor, ""})
		return "rm " + file
	}
	m[file] = append(m[file], edit{actor, value})
	return "echo =" + value + " >" + file
}

func (m model) value(cell string) string {
	if edits := m[cell]; len(edits) > 0 {
		return edits[len(edits)-1].value
	}
	return ""
}

// buried reports whether somebody else has written over one of actor's edits.
func (m model) buried(actor string) bool {
	for _, edits := range m {
		if i := slices.IndexFunc(edits, func(e edit) bool { return e.actor == actor }); i >= 0 &&
			slices.ContainsFunc(edits[i:], func(e edit) bool { return e.actor != actor }) {
			return true
		}
	}
	return false
}

func (m model) revert(actor string) {
	for cell, edits := range m {
		m[cell] = slices.DeleteFunc(edits, func(e edit) bool { return e.actor == actor })
	}
}

// check compares the model with the workspace.
func (m model) check(r *rig.Rig) {
	r.T.Helper()
	var want []string
	for _, cell := range slices.Sorted(maps.Keys(m)) {
		if value := m.value(cell); value != "" && strings.Contains(cell, ":") {
			want = append(want, cell+"="+value)
		} else if value != "" {
			want = append(want, cell+":="+value)
		}
	}
	slices.Sort(want)
	r.Host("grep -H = * | grep -v =start | LC_ALL=C sort").Prints(strings.Join(want, "\n"))
	r.Host("cat shared* | wc -l").Prints(strconv.Itoa(modelFiles * modelCells * 3))
}

func TestUndoInAnyOrderLosesNobodyElsesWork(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		reverted, refused := 0, 0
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
				if result := r.Ctl("undo", "--step", strconv.Itoa(step.ID)); result.Code == 0 {
					m.revert(actor)
					reverted++
				} else if result.Refused(spec.UndoConflict); m.buried(actor) {
					refused++
				} else {
					t.Fatalf("nobody has written over %s: %v", actor, result)
				}
				m.check(r)
			}
		}
		if reverted == 0 || refused == 0 {
			t.Errorf("%d undos went through and %d were refused", reverted, refused)
		}
	})
}
