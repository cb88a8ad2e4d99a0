package agent

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"realm/spec"
)

func TestKeyThatIsNotLentStaysOutside(t *testing.T) {
	const key = "plain-made-up-key"
	const places = `"keys":["c.json#a","$A"],"keyCommands":["c.json#b"],"login":{"file":"c.json","access":"c","refresh":"d","idToken":"e"}`
	for name, c := range map[string]struct {
		model  string
		copies int
	}{
		"no URL":        {`"urlFrom":["$URL"],` + places, 0},
		"when is false": {`"url":"https://api.example.com","when":"$ON",` + places, 0},
		"not declared":  {`"urlFrom":["$URL"]`, 7},
	} {
		w := newWorld(t, map[string]string{"notes": key, "c.json": strings.ReplaceAll(`{"a":"K","b":"echo K","c":"K1","d":"K2","e":"K3"}`, "K", key)})
		s := w.furnish(`{"pass":["A"],"copy":["notes"],"settings":{"c.json":{}},"models":[{`+c.model+`}]}`, "A="+key)
		if inside := fmt.Sprint(read(w.private, "c.json"), read(w.private, "notes"), s.Env); strings.Count(inside, key) != c.copies || len(s.Grants.Loans) > 0 {
			t.Errorf("%s: inside is %s, with %d loans", name, inside, len(s.Grants.Loans))
		}
	}
}

func TestKeyWithoutAURLIsNamed(t *testing.T) {
	w := newWorld(t, map[string]string{"auth.json": `{"known":{"key":"a"},"own":{"key":"b"},"odd":{"key":"c"}}`, "c.json": `{"own":"https://own.example.com"}`})
	s := w.furnish(`{"settings":{"auth.json":{},"c.json":{}},"models":[
		{"each":"auth.json#","urlFrom":["c.json#*"],"keys":["auth.json#*/key"]},{"url":"https://api.example.com","keys":["auth.json#known/key"]}]}`)
	if len(s.Grants.Loans) != 2 || len(s.Notices) != 1 || !strings.Contains(s.Notices[0].Message, "auth.json#odd/key") || !strings.Contains(s.Notices[0].Hint, "c.json#odd") {
		t.Errorf("%d loans, with %s", len(s.Grants.Loans), notices(s))
	}
}

func TestHeadersAreSentWithTheirSecretsLent(t *testing.T) {
	s := newWorld(t, nil).furnish(`{"models":[{"url":"https://api.example.com","keys":["$KEY"],"headers":["$H"]}]}`, "KEY=k", "H=X-Team: blue\nX-Gateway-Key: hunter")
	loan := s.Grants.Loans[len(s.Grants.Loans)-1]
	if value, _ := loan.Value(t.Context()); value != "hunter" || s.Env["H"] != "X-Team: blue\nX-Gateway-Key: "+loan.StandIn || loan.Hosts[0] != "api.example.com:443" {
		t.Errorf("%q is lent to %v, and inside is %q", value, loan.Hosts, s.Env["H"])
	}
}

func TestKeyIsFoundPastABadLineOrTheCauseIsNamed(t *testing.T) {
	for text, want := range map[string]string{"not a-line\nKEY=k\n": "", "KEY-=k\n": "/.env", "OTHER_API_KEY=k\n": "OTHER_API_KEY"} {
		s := newWorld(t, map[string]string{".env": text}).furnish(`{"dotenv":[".env"],"models":[{"url":"https://api.example.com","keys":["$KEY"]}]}`)
		if found := len(s.Grants.Loans) == 1 && len(s.Notices) == 0; found != (want == "") || !strings.Contains(notices(s), want) {
			t.Errorf("%q: %d loans, with %s", text, len(s.Grants.Loans), notices(s))
		}
	}
}

func TestShortHostNameIsRefusedWithTheWayRound(t *testing.T) {
	_, err := newWorld(t, nil).plan(withModel, "URL=http://gateway:4000")
	if refusal, ok := errors.AsType[*spec.Error](err); !ok || !strings.Contains(refusal.Hint, "getent hosts gateway") {
		t.Errorf("got %v", err)
	}
}
