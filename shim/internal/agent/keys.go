package agent

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
	"time"

	"realm/internal/redact"
	"realm/sandbox/egress"
	"realm/spec"
)

// commandKeyLife is as long as Claude Code keeps what its apiKeyHelper printed.
const commandKeyLife = 5 * time.Minute

// standInFor is the same in every session, so the agent may save it.
func standInFor(at place) string { return spec.Secret{Env: at.String()}.StandIn() }

func (u *user) keyPlaces(m spec.AgentModel, member string) (places []place) {
	for _, text := range m.Keys {
		places = append(places, placeOf(text, member))
	}
	for _, text := range m.KeyVariables {
		if name, _ := u.find(placeOf(text, member)); name != "" {
			places = append(places, place{variable: name})
		}
	}
	return places
}

// withhold keeps a model's secrets outside, whether or not they come to be lent.
func (s *Setup) withhold(m spec.AgentModel, member string) {
	places := s.user.keyPlaces(m, member)
	for _, at := range places {
		if key, _ := s.user.find(at); key != "" {
			s.keysSum = crc32.Update(s.keysSum, crc32.IEEETable, []byte(key))
		}
	}
	if l := m.Login; l != nil {
		for _, text := range []string{l.Access, l.Refresh} {
			places = append(places, place{file: l.File, part: partOf(text)})
		}
		s.keys = append(s.keys, place{file: l.File, part: partOf(l.IDToken)})
	}
	for _, at := range places {
		if key, at := s.user.find(at); key != "" {
			s.hide(key, standInFor(at))
			if s.Env[at.variable] == key {
				delete(s.Env, at.variable)
			}
		}
	}
	for _, text := range slices.Concat(m.KeyCommands, m.Headers) {
		places = append(places, placeOf(text, member))
	}
	s.keys = append(s.keys, places...)
}

func loanOf(at place, value string) egress.Loan {
	return egress.Loan{Name: at.String(), StandIn: standInFor(at), Value: func(context.Context) (string, error) { return value, nil }}
}

func (s *Setup) keyLoans(m spec.AgentModel, member string) (loans []egress.Loan) {
	for _, at := range s.user.keyPlaces(m, member) {
		if key, at := s.user.find(at); key != "" {
			s.put(at, standInFor(at))
			loans = append(loans, loanOf(at, key))
		}
	}
	for _, text := range m.KeyCommands {
		if script, at := s.user.find(placeOf(text, member)); script != "" {
			s.put(at, "echo "+standInFor(at))
			loans = append(loans, egress.Loan{Name: at.String(), StandIn: standInFor(at), Value: s.keyCommand(script)})
		}
	}
	return loans
}

// headerLoans lends only the values that look like secrets. The proxy hides what
// it lends in every response, which would garble a plain word in the model's answers.
func (s *Setup) headerLoans(m spec.AgentModel, member string) (loans []egress.Loan) {
	for _, from := range m.Headers {
		text, at := s.user.find(placeOf(from, member))
		var lines []string
		for line := range strings.Lines(text) {
			name, value, isHeader := strings.Cut(line, ":")
			if name, value = strings.TrimSpace(name), strings.TrimSpace(value); !isHeader || value == "" {
				continue
			}
			if redact.NamesSecret(name) || redact.Setting(value) != value || strings.HasPrefix(value, "Bearer ") {
				loan := loanOf(place{variable: at.String() + ":" + name}, value)
				s.hide(value, loan.StandIn)
				loans, value = append(loans, loan), loan.StandIn
			}
			lines = append(lines, name+": "+value)
		}
		if len(lines) > 0 {
			s.put(at, strings.Join(lines, "\n"))
		}
	}
	return loans
}

// keyCommand runs a script of the user's outside, when its key is needed. A
// failure is kept a while too, so that retries do not bury the user in prompts.
func (s *Setup) keyCommand(script string) func(context.Context) (string, error) {
	var (
		mu     sync.Mutex
		key    []byte
		failed error
		until  time.Time
	)
	command, runner := spec.SecretCommand{"/bin/sh", "-c", script}, s.Outside
	runner.Env = s.userEnv
	return func(ctx context.Context) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		if spec.CheckSecrets([]spec.Secret{{Command: command}}, nil, runner.Writable) != nil {
			return "", errors.New("its command names a path that commands can write")
		}
		if time.Now().After(until) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
			defer cancel()
			key, failed = runner.Run(ctx, command, nil)
			if until = time.Now().Add(commandKeyLife); failed != nil {
				// The command's error output may hold the key, so none of it is passed on.
				failed, until = errors.New("its command failed"), time.Now().Add(5*time.Second)
			}
		}
		return string(key), failed
	}
}

// strandedKey is the place of a key whose model has no URL, and a place for one.
type strandedKey struct{ key, url place }

func (s *Setup) reportStranded(stranded []strandedKey) {
	handled := map[string]bool{}
	for _, loan := range s.Grants.Loans {
		handled[loan.Name] = true
	}
	for _, one := range stranded {
		if key, at := s.user.find(one.key); key != "" && !handled[at.String()] {
			handled[at.String()] = true
			s.notify(fmt.Sprintf("set its provider's base URL in %s", one.url), "the key in %s is left out: no URL is known for it", at)
		}
	}
}

// reportNoKey names the variables that the user may have meant for the agent.
func (s *Setup) reportNoKey() {
	hint := "run " + s.user.agent.Program + " outside the sandbox and log in there, or set its API key"
	others := slices.DeleteFunc(sorted(s.user.env), func(name string) bool { return !strings.HasSuffix(name, "_API_KEY") || s.user.env[name] == "" })
	if len(others) > 0 {
		hint += "; to use " + few(others) + ", name it beside its provider's base URL in the agent's settings"
	}
	if len(s.user.malformed) > 0 {
		hint = "correct " + few(s.user.malformed) + ", where a line is not NAME=VALUE; or " + hint
	}
	s.notify(hint, "found no login or key for %s", s.name)
}
