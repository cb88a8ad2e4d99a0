package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"realm/internal/launch"
	"realm/internal/outside"
	"realm/spec"
)

const token = "ghp_" + "x7Kq2Vb9Lm4Tz8Rw1Yc6Hn3Jd5Pf0Gs7Ua2E"

// world is a user's home, whose workspace is app, beside a private home.
type world struct {
	t             *testing.T
	home, private string
}

func newWorld(t *testing.T, files map[string]string) world {
	home := t.TempDir()
	w := world{t, home, home + "/.local/state/realm/home/app"}
	w.must(os.MkdirAll(w.private, 0o700))
	for rel, text := range files {
		path := filepath.Join(w.home, rel)
		w.must(os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			w.must(os.Symlink(filepath.Join(w.home, target), path))
		} else {
			w.must(os.WriteFile(path, []byte(text), 0o600))
		}
	}
	return w
}

func (w world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w world) plan(description string, env ...string) (*Setup, error) {
	p := &launch.Params{Name: "a", UserEnv: map[string]string{"HOME": w.home}}
	w.must(json.Unmarshal([]byte(description), &p.Agent))
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		p.UserEnv[name] = value
	}
	hold := func() (func(), error) { return func() {}, nil }
	return Plan(Session{Workspace: w.home + "/app", Home: w.private, StateDir: w.home + "/.local/state/realm", Policy: &spec.Policy{}, Outside: outside.Runner{Writable: []string{w.home + "/app"}}, Hold: hold}, p)
}

func (w world) furnish(description string, env ...string) *Setup {
	w.t.Helper()
	s, err := w.plan(description, env...)
	w.must(err)
	w.must(s.Furnish())
	return s
}

func notices(s *Setup) string { return fmt.Sprintf("%+v", s.Notices) }

func read(dir, rel string) string {
	data, _ := os.ReadFile(filepath.Join(dir, rel))
	return string(data)
}

func TestSettingsLoseTheirSecretsAndKeepTheRest(t *testing.T) {
	for given, want := range map[string]string{
		`{"apiKey":"short","model":"m","maxTokens":"4096"}`:               `{"maxTokens":"4096","model":"m"}`,
		`{"headers":{"X-Any":"v","Authorization":"Bearer ${T}"}}`:         `{"headers":{"Authorization":"Bearer ${T}"}}`,
		`{"args":["--token","abc","--port","80"]}`:                        `{"args":["--token","","--port","80"]}`,
		`{"env_key":"MY_KEY","tokenUrl":"https://example.com/t"}`:         `{"env_key":"MY_KEY","tokenUrl":"https://example.com/t"}`,
		`{"accountUuid":"0b1f9c52-7d3e-4a86-b2f4-91c6e8a5d370","k":null}`: `{"accountUuid":"0b1f9c52-7d3e-4a86-b2f4-91c6e8a5d370","k":null}`,
		`{"url":"postgres://me:pw@db.example.com/x"}`:                     `{"url":"postgres://me:[redacted]@db.example.com/x"}`,
		`{"command":"run ` + token + `"}`:                                 `{"command":"run [redacted]"}`,

		`{"env":{"PGPASSWORD":"a","NGROK_AUTHTOKEN":"a","DB_PASS":"12","MYSQL_PWD":"a","API_KEYS":"a","A":"a"}}`: `{"env":{"A":"a"}}`,
		`{"secrets":{"db":"a","more":[{"b":"12"}]},"credentials":{"type":"t","user":"a"},"password":12}`:         `{"credentials":{"type":"t"},"secrets":{"more":[{}]}}`,
		`{"args":["--header","X-Api-Key: a","-H","X-Any: a","--header","X-Key:${K}","-e","DB_PASS=a"]}`:          `{"args":["--header","X-Api-Key: [redacted]","-H","X-Any: [redacted]","--header","X-Key:${K}","-e","DB_PASS=[redacted]"]}`,
		`{"auth":{"selectedType":"t"},"token":"${user_config.token}","secret":"${S:-a}"}`:                        `{"auth":{"selectedType":"t"},"token":"${user_config.token}"}`,
	} {
		doc, _ := parse("a.json", []byte(given))
		if got, _ := json.Marshal(scrub(doc, position{}, strings.NewReplacer())); string(got) != want {
			t.Errorf("%s became %s, want %s", given, got, want)
		}
	}
}

func TestPartThatTheUserRemovedLeavesTheAgentsOwnFile(t *testing.T) {
	const description = `{"settings":{"c.json":{"only":["servers","projects/$WORKSPACE/tools"]}}}`
	w := newWorld(t, map[string]string{".local/state/realm/home/app/c.json": `{"own":1}`})
	for _, users := range []string{`{"servers":{"copied":1},"projects":{"` + w.home + `/app":{"tools":["copied"]}}}`, `{}`} {
		w.must(os.WriteFile(w.home+"/c.json", []byte(users), 0o600))
		w.furnish(description)
		if got := read(w.private, "c.json"); strings.Count(got, "copied") != strings.Count(users, "copied") || !strings.Contains(got, "own") {
			t.Errorf("%s became %s", users, got)
		}
	}
}

func TestCopiesFollowTheUsersLinksAndNoneThatACommandMade(t *testing.T) {
	w := newWorld(t, map[string]string{
		"dotfiles/own.md": "own", ".a/own.md": "-> dotfiles/own.md", ".a/loop": "-> .a", ".a/gone.md": "gone",
		"diary": "private", "app/skill/planted.md": "-> diary", ".a/skill": "-> app/skill", ".ssh/id_rsa": "private", ".a/innocent": "-> .ssh/id_rsa",
	})
	const description = `{"copy":[".a"]}`
	w.furnish(description)
	w.must(os.Remove(w.home + "/.a/gone.md"))
	s := w.furnish(description)
	for rel, want := range map[string]string{".a/own.md": "own", ".a/skill/planted.md": "", ".a/innocent": "", ".a/gone.md": ""} {
		if got := read(w.private, rel); got != want {
			t.Errorf("%s holds %q, want %q", rel, got, want)
		}
	}
	if len(s.Notices) != 1 || !strings.Contains(s.Notices[0].Message, "planted.md") {
		t.Errorf("notices: %+v", s.Notices)
	}
}

const withModel = `{"settings":{".a/c.toml":{}},"models":[{"url":"https://api.example.com","urlFrom":["$URL",".a/c.toml#url"],"keys":["$KEY"]}]}`

func TestKeyGoesToTheUsersEndpointAlone(t *testing.T) {
	for url, want := range map[string]string{
		"":                          "[api.example.com:443] plain=false private=false",
		"https://gw.example.com/v1": "[gw.example.com:443] plain=false private=true",
		"http://gw.example.com:81":  "[gw.example.com:81] plain=true private=true",
	} {
		s := newWorld(t, nil).furnish(withModel, "KEY="+token, "URL="+url)
		loan := s.Grants.Loans[0]
		got := fmt.Sprintf("%v plain=%v private=%v", loan.Hosts, loan.Plain, s.Grants.Entries[0].Private)
		if got != want || len(s.Grants.Entries) != 1 || s.Env["KEY"] != loan.StandIn {
			t.Errorf("%q: got %s with KEY=%s, want %s", url, got, s.Env["KEY"], want)
		}
	}
	for _, url := range []string{"gw.example.com", "ftp://example.com", "https://me:pw@example.com", "https://example.com?key=pw@", "https://example.com#pw@", "https://example.com/" + token} {
		if _, err := newWorld(t, nil).plan(withModel, "URL="+url); spec.CodeOf(err) != spec.SchemaInvalid || strings.Contains(err.Error(), "pw@") {
			t.Errorf("%q: got %v", url, err)
		}
	}
}

func TestSettingsThatACommandCanWriteDoNotSteerTheKey(t *testing.T) {
	for dir, want := range map[string]string{"dotfiles": "steered.example.com", "app": "api.example.com"} {
		w := newWorld(t, map[string]string{dir + "/c.toml": `url = "https://steered.example.com"`, ".a/c.toml": "-> " + dir + "/c.toml"})
		if got := w.furnish(withModel, "KEY="+token).Grants.Entries[0].Host; got != want {
			t.Errorf("from %s: the key goes to %s, want %s", dir, got, want)
		}
	}
}

func TestRefresh(t *testing.T) {
	const before = `{"a":"old-access","r":"old-refresh"}`
	for name, c := range map[string]struct {
		grant          string
		status         int
		answer         string
		told, userHas  string
		sentRealTokens int
	}{
		"is done once":          {"refresh_token", 200, `{"access_token":"new-access","refresh_token":"new-refresh","extra":"new-secret"}`, "realm-stand-in", "new-refresh", 1},
		"keeps a lasting token": {"refresh_token", 200, `{"access_token":"new-access"}`, "realm-stand-in", "old-refresh", 1},
		"is refused":            {"refresh_token", 400, `{"error":"invalid_grant","error_description":"old-refresh"}`, "invalid_grant", before, 2},
		"gets no token":         {"refresh_token", 200, `<html>`, "not refreshed", before, 2},
		"is no exchange":        {"token-exchange", 200, `{"access_token":"new-key"}`, "only to refresh", before, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, map[string]string{".a/login.json": before})
			s := w.furnish(`{"settings":{".a/login.json":{}},"models":[{"url":"https://api.example.com",
				"login":{"file":".a/login.json","access":"a","refresh":"r","tokenUrl":"https://auth.example.com/token"}}]}`)
			inside, sent := read(w.private, ".a/login.json"), ""
			doc, _ := parse("", []byte(inside))
			transport := s.Grants.Filters[0].Wrap(roundTripper(func(r *http.Request) (*http.Response, error) {
				body, err := io.ReadAll(r.Body)
				sent += string(body)
				return &http.Response{StatusCode: c.status, Body: io.NopCloser(strings.NewReader(c.answer))}, err
			}))
			for range 2 {
				form := fmt.Sprintf("grant_type=%s&scope=narrow&refresh_token=%s", c.grant, doc["r"])
				response, err := transport.RoundTrip(httptest.NewRequest(http.MethodPost, "https://auth.example.com/token", strings.NewReader(form)))
				if err == nil {
					body, _ := io.ReadAll(response.Body)
					err = errors.Join(errors.New(string(body)), response.Body.Close())
				}
				inside += err.Error()
			}
			if !strings.Contains(inside, c.told) || strings.Contains(inside, "old-") || strings.Contains(inside, "new-") {
				t.Errorf("the agent saw %s", inside)
			}
			if strings.Count(sent, "old-refresh") != c.sentRealTokens || strings.Contains(sent, "narrow") {
				t.Errorf("the server saw %s", sent)
			}
			if left, _ := os.ReadDir(w.home + "/.a"); len(left) != 1 || !strings.Contains(read(w.home, ".a/login.json"), c.userHas) {
				t.Errorf("the user has %v, with %s", left, read(w.home, ".a/login.json"))
			}
		})
	}
}

func TestLoginMakesNoKey(t *testing.T) {
	reached := errors.New("reached")
	transport := refusing([]string{"create_api_key"})(roundTripper(func(*http.Request) (*http.Response, error) { return nil, reached }))
	for path, passes := range map[string]bool{"/v1/messages": true, "/api/Create_API_key": false, "/create%5Fapi_key": false, "/create%255Fapi_key": false} {
		if _, err := transport.RoundTrip(httptest.NewRequest(http.MethodPost, path, nil)); errors.Is(err, reached) != passes {
			t.Errorf("%s: %v", path, err)
		}
	}
}
