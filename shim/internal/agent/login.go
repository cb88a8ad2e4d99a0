package agent

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"time"

	"realm/sandbox/egress"
	"realm/spec"
)

// login is a subscription's tokens, which stay in the user's own file. That is
// read for each request, since the user's agent outside may refresh it too.
type login struct {
	spec.AgentLogin
	user *user
	hold func() (release func(), err error)

	// mu is held across a refresh. answer is what the last one told the agent, at answered.
	mu       sync.Mutex
	answer   document
	answered time.Time
}

func (l *login) at(text string) place { return place{file: l.File, part: partOf(text)} }

// lendLogin returns the loan of the access token, if the user is logged in, and
// opens the way to refresh it.
func (s *Setup) lendLogin(described spec.AgentLogin) ([]egress.Loan, error) {
	l := &login{AgentLogin: described, user: &s.user, hold: s.Hold}
	doc := s.user.settings[l.File]
	if partOf(l.Access).text(doc)+partOf(l.Refresh).text(doc) == "" {
		return nil, nil
	}
	for _, at := range []place{l.at(l.Access), l.at(l.Refresh)} {
		if at.part.text(doc) != "" {
			s.put(at, standInFor(at))
		}
	}
	if id := partOf(l.IDToken).text(doc); id != "" {
		s.put(l.at(l.IDToken), unsigned(id))
	}
	loan := egress.Loan{Name: l.at(l.Access).String(), StandIn: standInFor(l.at(l.Access)), Value: l.accessToken}
	for i, text := range append([]string{l.TokenURL}, l.Also...) {
		e, err := endpointOf(text)
		if err != nil {
			return nil, spec.Errorf(spec.SchemaInvalid, "the login's URL %s cannot be used: %w", text, err)
		}
		entry := e.entry()
		entry.Requests = &spec.Requests{Paths: []string{e.url.Path}}
		if s.Grants.Entries = append(s.Grants.Entries, entry); i == 0 {
			s.Grants.Filters = append(s.Grants.Filters, egress.Filter{To: e.Endpoint, Wrap: l.refreshing(e.url.Path)})
			continue
		}
		also := loan
		also.Hosts = []string{e.String()}
		s.Grants.Loans = append(s.Grants.Loans, also)
	}
	return []egress.Loan{loan}, nil
}

func (l *login) accessToken(context.Context) (string, error) {
	// An agent outside writes the file in place, so a read can meet half of it.
	for range 3 {
		if doc, err := l.user.readDocument(l.File); err == nil && partOf(l.Access).text(doc) != "" {
			return partOf(l.Access).text(doc), nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return "", errors.New("the user's login is gone")
}

// unsigned keeps what an ID token says of the account, which the agent reads,
// and not the signature, with which it could be traded for a key.
func unsigned(jwt string) string {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return "realm-stand-in"
	}
	return parts[0] + "." + parts[1] + "." + base64.RawURLEncoding.EncodeToString([]byte("realm-stand-in"))
}
