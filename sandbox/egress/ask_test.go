package egress

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"realm/spec"
)

func TestRefusalWaitsForTheAnswer(t *testing.T) {
	f := newFixture(t)
	site := f.site(false)
	target := site.Addr().String()
	get := func(target string) <-chan string {
		p, result := f.peer(), make(chan string, 1)
		go func() { result <- p.ask("GET http://" + target + "/") }()
		return result
	}
	want(t, <-get(target), "403")
	changed, leave := f.Attend()
	next := func() Question {
		for len(f.Questions()) == 0 {
			<-changed
		}
		return f.Questions()[0]
	}
	for _, c := range []struct {
		answer Answer
		status string
	}{{Once, "200"}, {Refuse, "403"}, {Once, "200"}, {Never, "403"}} {
		result, q := get(target), next()
		if q.Lift.Endpoint().String() != target || fmt.Sprint(q.Caller) != "[curl]" || !f.Answer(q.ID, c.answer) || f.Answer(q.ID, Once) {
			t.Errorf("asked %+v", q)
		}
		want(t, <-result, c.status)
	}
	want(t, <-get(target), "403")

	result := get(fmt.Sprintf("example.com:%d", portOf(site)))
	q := next()
	if _, lookups := f.seen(); len(lookups) > 0 || q.Lift.Private {
		t.Errorf("asked %+v after looking up %v", q, lookups)
	}
	f.grant(q.Lift)
	if q = next(); !q.Lift.Private {
		t.Errorf("asked %+v", q)
	}
	f.grant(q.Lift)
	want(t, <-result, "200")

	if _, err := f.resolver()("new.example.com"); err != nil {
		t.Errorf("with a user to ask, a name must get as far as connecting: %v", err)
	}
	result = get("new.example.com")
	next()
	leave()
	want(t, <-result, "403")
}

func TestWaitingIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Proxy{config: Config{Caller: askedByCurl}}
		p.Attend()
		start, waited := time.Now(), make(chan time.Duration)
		for port := range maxQuestions + 1 {
			go func() {
				if p.ask(t.Context(), &request{}, spec.EgressEntry{Host: "example.com", Port: port}) {
					t.Error("silence allowed a connection")
				}
				waited <- time.Since(start)
			}()
		}
		for i := range maxQuestions + 1 {
			if got := <-waited; got != min(time.Duration(i), 1)*AnswerLimit {
				t.Errorf("connection %d waited %v", i, got)
			}
		}
	})
}
