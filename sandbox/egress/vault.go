package egress

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// programLimit gives the user time to unlock a password manager.
	programLimit = 2 * time.Minute
	// maxAnswers bounds the cache, whose keys for git hold a path of a command's choosing.
	maxAnswers = 256
	// maxPrograms bounds those of the user's programs that a command can have running.
	maxPrograms = 8
	// valuesKept is how many of a secret's values are still hidden, as it is rotated.
	valuesKept = 4
)

// vault is the only place where values are kept, and it is memory.
type vault struct {
	mu      sync.Mutex
	answers map[string]*answer
	running chan struct{}
	// seen holds the latest values of each secret, by its variable or its git host.
	seen map[string][]string
}

// answer is what one of the user's programs printed. Its fields are set before done is
// closed, except spoilt, which the vault's lock guards.
type answer struct {
	done   chan struct{}
	value  string
	err    error
	at     time.Time
	spoilt bool
}

// get runs fetch once for all who ask, and keeps its answer. One that failed or
// was spoilt is fetched again after rest, so that a program which retries does
// not bury the user in prompts. fetch ends with life, not with the first to ask.
func (v *vault) get(ctx, life context.Context, key string, rest time.Duration, fetch func(context.Context) (string, error)) (string, error) {
	v.mu.Lock()
	if v.answers == nil {
		v.answers, v.running = map[string]*answer{}, make(chan struct{}, maxPrograms)
	}
	a := v.answers[key]
	if a == nil || a.spoilt && time.Since(a.at) >= rest {
		if len(v.answers) >= maxAnswers {
			clear(v.answers)
		}
		select {
		case v.running <- struct{}{}:
		default:
			v.mu.Unlock()
			return v.getLater(ctx, life, key, rest, fetch)
		}
		a = &answer{done: make(chan struct{})}
		v.answers[key] = a
		go v.fill(life, a, fetch)
	}
	v.mu.Unlock()
	select {
	case <-a.done:
		return a.value, a.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// getLater is get for when maxPrograms are running: it waits for one to end, and tries again.
func (v *vault) getLater(ctx, life context.Context, key string, rest time.Duration, fetch func(context.Context) (string, error)) (string, error) {
	select {
	case v.running <- struct{}{}:
		<-v.running
		return v.get(ctx, life, key, rest, fetch)
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (v *vault) fill(life context.Context, a *answer, fetch func(context.Context) (string, error)) {
	ctx, cancel := context.WithTimeout(life, programLimit)
	defer cancel()
	value, err := fetch(ctx)
	<-v.running
	v.mu.Lock()
	defer v.mu.Unlock()
	a.value, a.err, a.at, a.spoilt = value, err, time.Now(), err != nil
	close(a.done)
}

// spoil says that a server has refused the value.
func (v *vault) spoil(key, value string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if a := v.answers[key]; a != nil && a.value == value {
		a.spoilt = true
	}
}

// remember adds a value, unless it is empty, and returns all that are kept.
func (v *vault) remember(name, value string) []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.seen == nil {
		v.seen = map[string][]string{}
	}
	if old := v.seen[name]; value != "" && !slices.Contains(old, value) {
		v.seen[name] = append([]string{value}, old[:min(len(old), valuesKept-1)]...)
	}
	return v.seen[name]
}
