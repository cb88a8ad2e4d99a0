package rig

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"
)

// Contender is one way of doing a piece of work.
type Contender struct {
	Name string
	// Prepare, if set, runs untimed before each Run.
	Prepare, Run func()
}

// Spawn is a contender that runs a program on the host, with no output.
func (r *Rig) Spawn(name string, argv ...string) Contender {
	path := r.find(argv[0])
	return Contender{Name: name, Run: func() {
		cmd := r.Command(path, argv[1:]...)
		if cmd.Run() != nil {
			r.Run(r.Command(path, argv[1:]...)).OK()
			r.T.Fatalf("%q failed once", argv)
		}
	}}
}

// Race runs the contenders in turn, so that a change in the machine's load
// meets them all, and prints each one's median and its ratio to the first's.
// One round before the others is not counted. It returns the medians.
func Race(b *testing.B, title string, rounds int, contenders ...Contender) []time.Duration {
	b.Helper()
	times := make([][]time.Duration, len(contenders))
	// Each round has its own order, so that none always meets what one other has left to the kernel.
	order := rand.New(rand.NewPCG(1, 1))
	for round := range rounds + 1 {
		for _, i := range order.Perm(len(contenders)) {
			if contenders[i].Prepare != nil {
				contenders[i].Prepare()
			}
			start := time.Now()
			contenders[i].Run()
			if round > 0 {
				times[i] = append(times[i], time.Since(start))
			}
		}
	}
	medians := make([]time.Duration, len(contenders))
	fmt.Fprintf(os.Stdout, "\n== %s (median of %d)\n", title, rounds)
	for i, c := range contenders {
		slices.Sort(times[i])
		medians[i] = times[i][rounds/2]
		fmt.Fprintf(os.Stdout, "   %-44s %10.2f ms %8.2fx\n", c.Name, medians[i].Seconds()*1000, float64(medians[i])/float64(medians[0]))
	}
	return medians
}

// Goal prints a figure beside the most that it should be, for the chart.
func Goal(name string, figure float64, unit string, allowed float64) {
	verdict := "met"
	if figure > allowed {
		verdict = "MISSED"
	}
	fmt.Fprintf(os.Stdout, "   goal %q: %.3f %q, at most %.3f (%s)\n", name, figure, unit, allowed, verdict)
}

// Ratio is Goal for one time against another.
func Ratio(name string, ours, theirs time.Duration, allowed float64) {
	Goal(name, float64(ours)/float64(theirs), "×", allowed)
}
