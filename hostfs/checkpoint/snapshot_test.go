package checkpoint

import (
	"strings"
	"sync"
	"testing"
)

func TestSlowCheckpointShowsProgress(t *testing.T) {
	w := newWorld(t, "head -c 300000 /dev/zero > big")
	var message string
	var once sync.Once
	heard := make(chan struct{})
	w.beforeWrite(func() error { <-heard; return nil })
	_, _, err := w.Mark(t.Context(), "", Call{}, func(m string) { once.Do(func() { message = m; close(heard) }) })
	must(t, err)
	if !strings.Contains(message, "files so far") {
		t.Errorf("got %q", message)
	}
}
