package egress

import (
	"context"
	"slices"
	"sync"
	"time"

	"realm/spec"
)

const (
	// AnswerLimit is how long a refused connection waits for the user.
	AnswerLimit = time.Minute
	// maxQuestions keeps a scan from burying the user. More are refused at once.
	maxQuestions = 32
)

// Question is a refusal that waits for the user.
type Question struct {
	ID int
	// Lift is the grant that would undo it.
	Lift spec.EgressEntry
	// Caller is the process that asked, then its parents, in their own words.
	Caller   []string
	Deadline time.Time
}

// Answer is a reply to a question that grants nothing lasting. A new grant ends the
// questions that it covers without one.
type Answer int

// The answers.
const (
	// Refuse turns away the connections that wait.
	Refuse Answer = iota
	// Never also refuses that endpoint from now on without asking.
	Never
	// Once lets through the connections that wait, and no others.
	Once
	granted
)

// desk holds the questions while a user attends.
type desk struct {
	mu sync.Mutex
	// Each attendant is signalled when pending changes.
	attendants []chan struct{}
	pending    []*question
	never      map[spec.Endpoint]bool
	lastID     int
}

type question struct {
	Question
	timer *time.Timer
	// answer is set before done is closed.
	done   chan struct{}
	answer Answer
}

// Attend makes refused connections wait from now until leave. changed is
// signalled when Questions would return something new.
func (p *Proxy) Attend() (changed <-chan struct{}, leave func()) {
	d, signal := &p.desk, make(chan struct{}, 1)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.attendants = append(d.attendants, signal)
	return signal, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.attendants = slices.DeleteFunc(d.attendants, func(c chan struct{}) bool { return c == signal })
		d.conclude(Refuse, func(*question) bool { return len(d.attendants) == 0 })
	}
}

// Questions returns those that wait, the oldest first.
func (p *Proxy) Questions() (list []Question) {
	p.desk.mu.Lock()
	defer p.desk.mu.Unlock()
	for _, q := range p.desk.pending {
		list = append(list, q.Question)
	}
	return list
}

// Answer reports whether the question was still waiting.
func (p *Proxy) Answer(id int, answer Answer) bool {
	d := &p.desk
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.pending, func(q *question) bool { return q.ID == id })
	if i < 0 {
		return false
	}
	to := d.pending[i].Lift.Endpoint()
	if answer == Never {
		if d.never == nil {
			d.never = map[spec.Endpoint]bool{}
		}
		d.never[to] = true
	}
	d.conclude(answer, func(q *question) bool { return q.ID == id || answer == Never && q.Lift.Endpoint() == to })
	return true
}

// ask waits for the user, if one attends, and reports whether r is to be judged again.
func (p *Proxy) ask(ctx context.Context, r *request, lift spec.EgressEntry) bool {
	if !p.mayAsk(r.to) {
		return false
	}
	q := p.desk.put(Question{Lift: lift, Caller: p.config.Caller(r.from, r.dialled)}, func(id int) { p.Answer(id, Refuse) })
	if q == nil {
		return false
	}
	// A grant that came between the refusal and put would never answer this question, so check the grants again.
	p.desk.withdraw(p.grants.get())
	// If the program gives up first, the question stays open, so that the user can still allow its next try.
	select {
	case <-q.done:
	case <-ctx.Done():
		return false
	}
	if q.answer == Once {
		r.once = &lift
	}
	return q.answer == Once || q.answer == granted
}

// mayAsk reports whether a refusal of to would be put to the user.
func (p *Proxy) mayAsk(to spec.Endpoint) bool {
	return p.desk.attended() && !p.grants.get().isQuiet(to)
}

func (d *desk) attended() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.attendants) > 0
}

// put joins a question of the same command's, or adds one. It returns nil if
// the user is not to be asked.
func (d *desk) put(asked Question, expire func(id int)) *question {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := slices.IndexFunc(d.pending, func(q *question) bool { return q.Lift == asked.Lift && slices.Equal(q.Caller, asked.Caller) }); i >= 0 {
		return d.pending[i]
	}
	if len(d.attendants) == 0 || len(d.pending) >= maxQuestions || d.never[asked.Lift.Endpoint()] {
		return nil
	}
	d.lastID++
	asked.ID, asked.Deadline = d.lastID, time.Now().Add(AnswerLimit)
	q := &question{Question: asked, done: make(chan struct{}), timer: time.AfterFunc(AnswerLimit, func() { expire(asked.ID) })}
	d.pending = append(d.pending, q)
	d.signal()
	return q
}

// withdraw ends the questions that g answers.
func (d *desk) withdraw(g Grants) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conclude(granted, func(q *question) bool { return g.Lifts(q.Lift) })
}

// conclude gives an answer to the questions that match. The caller holds mu.
func (d *desk) conclude(answer Answer, matches func(*question) bool) {
	d.pending = slices.DeleteFunc(d.pending, func(q *question) bool {
		if !matches(q) {
			return false
		}
		q.timer.Stop()
		q.answer = answer
		close(q.done)
		d.signal()
		return true
	})
}

func (d *desk) signal() {
	for _, attendant := range d.attendants {
		select {
		case attendant <- struct{}{}:
		default:
		}
	}
}
