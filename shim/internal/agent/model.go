package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"realm/internal/redact"
	"realm/sandbox/egress"
	"realm/spec"
)

var errShortName = errors.New("its host has a name of one label, and the proxy tries no search domains")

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
	if host != "" && !strings.ContainsAny(host, ".:") {
		return e, errShortName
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
		for _, member := range s.user.members(m.Each) {
			s.withhold(m, member)
		}
	}
	var stranded []strandedKey
	for _, m := range models {
		for _, member := range s.user.members(m.Each) {
			if at := placeOf(m.When, member); m.When != "" && at.part.get(s.user.settings[at.file]) != true && s.user.env[at.variable] != "true" {
				continue
			}
			endpoints, err := s.endpoints(m, member)
			if len(endpoints) > 0 && err == nil {
				err = s.allowModel(m, member, endpoints)
			} else if err == nil {
				for _, at := range s.user.keyPlaces(m, member) {
					stranded = append(stranded, strandedKey{at, placeOf(m.URLFrom[0], member)})
				}
			}
			if err != nil {
				return err
			}
		}
	}
	s.reportStranded(stranded)
	if len(s.Grants.Entries) > 0 || len(models) == 0 || models[0].URL == "" {
		return nil
	}
	// The user has no key or URL for any model. Allow the first model's usual host even so:
	// it may serve without a key, or the policy's secrets may lend one.
	e, err := endpointOf(models[0].URL)
	s.Grants.Entries = append(s.Grants.Entries, e.entry())
	if len(s.Policy.Secrets) == 0 {
		s.reportNoKey()
	}
	return err
}

// allowModel allows nothing unless the user has a key or a URL for the model.
func (s *Setup) allowModel(m spec.AgentModel, member string, endpoints []endpoint) error {
	loans := append(s.keyLoans(m, member), s.headerLoans(m, member)...)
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
		hint := "write it as https://gateway.example.com or http://localhost:4000"
		if errors.Is(err, errShortName) {
			hint = fmt.Sprintf("write the host's full name or its address, which `getent hosts %s` prints", e.url.Hostname())
		} else if err == nil && (e.url.RawQuery != "" || e.url.Fragment != "" || redact.Tokens(e.url.Path) != e.url.Path) {
			err, hint = errors.New("it holds a query, a fragment or a token, which would be seen inside"), "take that out, and give a key as the agent's API key"
		}
		if err != nil {
			return nil, spec.Errorf(spec.SchemaInvalid, "the base URL in %s cannot be used: %w", at, err).WithHint("%s", hint)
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
