package agent

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"realm/sandbox/egress"
	"realm/spec"
)

// commandKeyLife is as long as Claude Code keeps what its apiKeyHelper printed.
const commandKeyLife = 5 * time.Minute

// endpoint is a server that gets a model's keys.
type endpoint struct {
	spec.Endpoint
	url *url.URL
	// own says that the user named it.
	own bool
}

// endpointOf takes the user's own machine for egress.HostName.
func endpointOf(text string) (e endpoint, err error) {
	if e.url, err = url.Parse(text); err != nil || e.url.Scheme != "http" && e.url.Scheme != "https" {
		return e, errors.New("it is not an http or https URL")
	} else if e.url.User != nil {
		return e, errors.New("it holds a user or password, which would be seen inside")
	}
	host, port := e.url.Hostname(), cmp.Or(e.url.Port(), map[string]string{"http": "80", "https": "443"}[e.url.Scheme])
	if slices.Contains([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}, strings.ToLower(host)) {
		host, e.url.Host = egress.HostName, net.JoinHostPort(egress.HostName, port)
	}
	number, _ := strconv.Atoi(port)
	if e.Endpoint, err = spec.NewEndpoint(host, number); err != nil {
		return e, errors.New(spec.Classify(err, spec.SchemaInvalid).Reason)
	}
	return e, nil
}

func (e endpoint) entry() spec.EgressEntry {
	return spec.EgressEntry{Host: e.Host, Port: e.Port, Private: e.own || e.Host == egress.HostName}
}

func (s *Setup) allowModels() error {
	models := s.user.agent.Models
	for _, m := range models {
		members := []string{""}
		if m.Each != "" {
			at := placeOf(m.Each, "")
			object, _ := at.part.get(s.user.settings[at.file]).(document)
			members = sorted(object)
		}
		for _, member := range members {
			if at := placeOf(m.When, member); m.When != "" && at.part.get(s.user.settings[at.file]) != true && s.user.env[at.variable] != "true" {
				continue
			}
			if err := s.allowModel(m, member); err != nil {
				return err
			}
		}
	}
	if len(s.Grants.Entries) > 0 || len(models) == 0 || models[0].URL == "" {
		return nil
	}
	// Some serve without a key, and the policy's secrets may hold one.
	e, err := endpointOf(models[0].URL)
	s.Grants.Entries = append(s.Grants.Entries, e.entry())
	if len(s.Policy.Secrets) == 0 {
		s.notify("run "+s.user.agent.Program+" outside the sandbox and log in there, or set its API key", "found no login or key for %s", s.name)
	}
	return err
}

// allowModel allows nothing unless the user has a key or a URL for the model.
func (s *Setup) allowModel(m spec.AgentModel, member string) error {
	endpoints, err := s.endpoints(m, member)
	if err != nil || len(endpoints) == 0 {
		return err
	}
	loans := s.keyLoans(m, member)
	if m.Login != nil {
		more, err := s.lendLogin(*m.Login)
		if loans = append(loans, more...); err != nil {
			return err
		}
	}
	for _, e := range endpoints {
		if len(loans) == 0 && !e.own {
			continue
		}
		s.Grants.Entries = append(s.Grants.Entries, e.entry())
		for _, loan := range loans {
			loan.Hosts, loan.Plain = []string{e.String()}, e.url.Scheme == "http"
			s.Grants.Loans = append(s.Grants.Loans, loan)
		}
		if len(m.Refuse) > 0 {
			s.Grants.Filters = append(s.Grants.Filters, egress.Filter{To: e.Endpoint, Wrap: refusing(m.Refuse)})
		}
	}
	return nil
}

// endpoints returns the user's own base URLs, or else the usual one.
func (s *Setup) endpoints(m spec.AgentModel, member string) (found []endpoint, _ error) {
	for _, from := range m.URLFrom {
		text, at := s.user.find(placeOf(from, member))
		if text == "" {
			continue
		}
		e, err := endpointOf(text)
		if err != nil {
			return nil, spec.Errorf(spec.SchemaInvalid, "the base URL in %s cannot be used: %w", at, err).WithHint("write it as https://gateway.example.com or http://localhost:4000")
		}
		s.put(at, e.url.String())
		e.own = true
		found = append(found, e)
	}
	if len(found) > 0 || m.URL == "" {
		return found, nil
	}
	e, err := endpointOf(m.URL)
	return []endpoint{e}, err
}

// standInFor is the same in every session, so the agent may save it.
func standInFor(at place) string { return spec.Secret{Env: at.String()}.StandIn() }

func (s *Setup) keyLoans(m spec.AgentModel, member string) (loans []egress.Loan) {
	var places []place
	for _, text := range m.Keys {
		places = append(places, placeOf(text, member))
	}
	for _, text := range m.KeyVariables {
		if name, _ := s.user.find(placeOf(text, member)); name != "" {
			places = append(places, place{variable: name})
		}
	}
	s.keys = append(s.keys, places...)
	for _, at := range places {
		if key, at := s.user.find(at); key != "" {
			s.put(at, standInFor(at))
			s.hide(key, standInFor(at))
			loans = append(loans, egress.Loan{Name: at.String(), StandIn: standInFor(at), Value: func(context.Context) (string, error) { return key, nil }})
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
				// Its own words may hold the key.
				failed, until = errors.New("its command failed"), time.Now().Add(5*time.Second)
			}
		}
		return string(key), failed
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// refusing also refuses a path with a second layer of encoding, which could hide a word.
func refusing(words []string) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			for _, word := range append([]string{"%"}, words...) {
				if strings.Contains(strings.ToLower(r.URL.Path), strings.ToLower(word)) {
					return nil, spec.Errorf(spec.EgressDenied, "the agent's login is not lent for a path that holds %q", word).WithHint("have the user do that outside the sandbox")
				}
			}
			return next.RoundTrip(r)
		})
	}
}
