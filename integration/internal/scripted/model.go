// Package scripted is a stand-in for a model's provider. It speaks enough
// of Anthropic's, OpenAI's and Google's APIs for a real agent to run shell commands.
package scripted

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Done is the model's last word.
const Done = "script-is-finished"

type object = map[string]any

// Request is one that was received.
type Request struct{ Host, Path, Key, Body string }

// Model asks for each command in turn. It goes by the count of results in a
// request, so an agent's side requests and retries do not put it off.
type Model struct {
	Commands []string

	mu       sync.Mutex
	requests []Request
	// key is the only one that is accepted, and refreshToken the only one that gets another.
	key, refreshToken string
	refreshes         int
}

// Accept sets the key or access token, and the refresh token, which serves once.
func (m *Model) Accept(key, refreshToken string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.key, m.refreshToken = key, refreshToken
}

// Tokens returns those that are accepted now.
func (m *Model) Tokens() (key, refreshToken string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.key, m.refreshToken
}

// Requests returns all so far.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	body, path := string(data), r.URL.Path
	key := r.Header.Get("X-Api-Key") + r.Header.Get("X-Goog-Api-Key") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	m.mu.Lock()
	m.requests = append(m.requests, Request{r.Host, path, key, body})
	accepted := key == m.key
	m.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case strings.HasSuffix(path, "/token"):
		m.refresh(w, body)
	case r.Header.Get("Upgrade") != "":
		w.WriteHeader(http.StatusUpgradeRequired)
	case !accepted:
		http.Error(w, `{"error":{"type":"authentication_error","code":401,"message":"wrong key"}}`, http.StatusUnauthorized)
	case strings.HasSuffix(path, "/messages"):
		m.anthropic(w, body)
	case strings.HasSuffix(path, "/responses"):
		m.openAI(w, body)
	case strings.HasSuffix(path, "/accounts/check"):
		_, _ = io.WriteString(w, `{"accounts":[{"id":"a1","workspace_backend_origin":"NO_CONSTRAINT","account_routing_override":"NO_CONSTRAINT"}]}`)
	case path == "/tokeninfo":
		_, _ = io.WriteString(w, `{"scope":"all","expires_in":3600}`)
	case strings.Contains(path, ":"):
		m.google(w, path, body)
	default:
		http.NotFound(w, r)
	}
}

func (m *Model) refresh(w http.ResponseWriter, body string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refreshToken == "" || !strings.Contains(body, m.refreshToken) {
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		return
	}
	m.refreshes++
	m.key, m.refreshToken = fmt.Sprintf("real-secret-access-%d-renewed", m.refreshes), fmt.Sprintf("real-secret-refresh-%d-renewed", m.refreshes)
	_ = json.NewEncoder(w).Encode(object{"access_token": m.key, "refresh_token": m.refreshToken, "token_type": "Bearer", "expires_in": 3600, "scope": "user:inference"})
}

// next returns one of the tools with its command, or no tool and what to say.
func (m *Model) next(body, result string, tools ...string) (tool, words, id string) {
	done := strings.Count(body, result)
	id = fmt.Sprint("call_", done)
	switch i := slices.IndexFunc(tools, func(tool string) bool { return strings.Contains(body, `"name":"`+tool+`"`) }); {
	case i < 0:
		return "", "an aside, such as a title", id
	case done < len(m.Commands):
		return tools[i], m.Commands[done], id
	}
	return "", Done, id
}

func text(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func stream(w http.ResponseWriter, events ...object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if event["type"] != nil {
			fmt.Fprintf(w, "event: %s\n", event["type"])
		}
		fmt.Fprintf(w, "data: %s\n\n", text(event))
	}
}
