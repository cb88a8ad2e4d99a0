package inotify

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func watching(t *testing.T) (in *Instance, dir string) {
	in, err := New()
	if dir = t.TempDir(); err == nil {
		_, err = in.Add(dir, unix.IN_CREATE)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(in.Close)
	return in, dir
}

func TestEachEventIsAwaitedAndHeardOnce(t *testing.T) {
	in, dir := watching(t)
	for round := range 50 {
		name := fmt.Sprint(strings.Repeat("n", round), round)
		go os.Mkdir(dir+"/"+name, 0o700) //nolint:errcheck // Await would hang.
		var heard []string
		if !in.Await() || !in.Drain(func(e Event) { heard = append(heard, strings.Clone(e.Name)) }) || !slices.Equal(heard, []string{name}) {
			t.Fatalf("for %s: heard %q", name, heard)
		}
	}
}

func TestAwaitEnds(t *testing.T) {
	for name, end := range map[string]func(*Instance){"Interrupt": (*Instance).Interrupt, "Close": (*Instance).Close} {
		in, _ := watching(t)
		result := make(chan bool)
		go func() { result <- in.Await() }()
		if end(in); <-result || in.Await() {
			t.Errorf("after %s, Await saw an event", name)
		}
	}
}
