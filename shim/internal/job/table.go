package job

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"

	"realm/shim/tool"
	"realm/spec"
)

// Table has a session's jobs. Its zero value is empty.
type Table struct {
	mu sync.Mutex
	// all has the oldest first.
	all []*Job
}

// Reserve adds a job that has yet to start, and makes room by forgetting the
// oldest that has ended. DropUnlessKept must follow.
func (t *Table) Reserve() (*Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	running := t.running()
	if len(running) >= tool.MaxJobs {
		return nil, spec.Errorf(spec.LimitExceeded, "%d jobs are running already", tool.MaxJobs).
			WithHint("end one with job_stop: %s", strings.Join(running, ", "))
	}
	if len(t.all)-len(running) >= tool.MaxJobs {
		i := slices.IndexFunc(t.all, func(j *Job) bool { return !j.running() })
		t.all = slices.Delete(t.all, i, i+1)
	}
	// Random, so that a handle from an earlier session names no job of this one.
	j := &Job{Handle: "job-" + strings.ToLower(rand.Text()[:6]), ended: make(chan struct{}), output: output{awaited: map[chan struct{}][]byte{}}}
	t.all = append(t.all, j)
	return j, nil
}

// DropUnlessKept kills and forgets a job whose handle the client does not get,
// since nobody could stop it.
func (t *Table) DropUnlessKept(j *Job) {
	if j.kept {
		return
	}
	t.mu.Lock()
	t.all = slices.DeleteFunc(t.all, func(other *Job) bool { return other == j })
	t.mu.Unlock()
	if j.started.Load() {
		j.process.Kill()
	}
}

// running lists handles. The caller holds mu.
func (t *Table) running() (handles []string) {
	for _, j := range t.all {
		if j.running() {
			handles = append(handles, j.Handle)
		}
	}
	return handles
}

// Find returns a job that has started.
func (t *Table) Find(unsafeHandle string) (*Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.all, func(j *Job) bool { return j.Handle == unsafeHandle && j.started.Load() }); i >= 0 {
		return t.all[i], nil
	}
	err := spec.Errorf(spec.NotFound, "there is no job %.64q", unsafeHandle)
	if running := t.running(); len(running) > 0 {
		return nil, err.WithHint("the running jobs are %s", strings.Join(running, ", "))
	}
	return nil, err.WithHint("no job is running; start one with job_start")
}
