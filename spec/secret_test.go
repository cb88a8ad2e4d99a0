package spec

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func init() {
	const secret, entry = `{"secrets":[{"env":"KEY","hosts":["a.example"],`, `{"egressAllow":[{"host":"a.example","port":443,`
	maps.Copy(policies, map[string]string{
		secret + `"file":"/key"}]}`:                                                                   "",
		secret + `"command":["pass","show","key"]}]}`:                                                 "",
		secret + `"command":"pass show key | head -1"}]}`:                                             "",
		entry + `"methods":["GET"],"paths":["/v1/**"]}]}`:                                             "",
		`{"secrets":[{"env":"KEY","hosts":["*.a.example:443","[2001:db8::1]:443"],"fromEnv":"KEY"}]}`: "",

		secret + `"value":"SECRET"}]}`:                                               "secrets[0].value",
		secret + `"file":"SECRET"}]}`:                                                "secrets[0].file",
		secret + `"file":"/key","fromEnv":"A"}]}`:                                    "exactly one",
		secret + `"fromEnv":"$SECRET"}]}`:                                            "secrets[0].fromEnv",
		secret + `"command":[]}]}`:                                                   "secrets[0].command",
		secret + `"command":7}]}`:                                                    "secrets[0].command",
		entry + `"methods":["get"]}]}`:                                               "egressAllow[0].methods[0]",
		entry + `"methods":[]}]}`:                                                    "egressAllow[0].methods",
		entry + `"paths":["SECRET/*"]}]}`:                                            "egressAllow[0].paths[0]",
		`{"secrets":[{"env":"KEY","file":"/key"}]}`:                                  "secrets[0].hosts",
		`{"secrets":[{"env":"KEY","hosts":["https://SECRET.example"],"file":"/k"}]}`: "secrets[0].hosts[0]",
		`{"secrets":[{"env":"A=SECRET","hosts":["a.example"],"file":"/k"}]}`:         "secrets[0].env",
	})
}

func TestSecretServesItsHostsAlone(t *testing.T) {
	s := Secret{Hosts: []string{"API.example.com", "*.example.org:8443", "192.0.2.1"}}
	for to, want := range map[Endpoint]bool{
		{"api.example.com", 443}: true, {"api.example.com", 8443}: true, {"a.example.org", 8443}: true, {"192.0.2.1", 443}: true,
		{"a.api.example.com", 443}: false, {"example.com", 443}: false, {"a.example.org", 443}: false, {"example.org", 8443}: false,
	} {
		if HostsInclude(s.Hosts, to) != want {
			t.Errorf("%v: want %v", to, want)
		}
	}
}

func TestSecretVariableIsSetOnce(t *testing.T) {
	const secret = `{"env":"KEY","hosts":["a.example"],"command":"true"}`
	file, err := ParsePolicy([]byte(`{"secrets":[` + secret + `]}`))
	if err != nil || !slices.Equal(file.Base.Secrets[0].Command, SecretCommand{"/bin/sh", "-c", "true"}) {
		t.Fatal(file, err)
	}
	for _, text := range []string{`{"secrets":[` + secret + `,` + secret + `]}`, `{"env":{"KEY":"x"},"secrets":[` + secret + `]}`} {
		if _, err := ParsePolicy([]byte(text)); CodeOf(err) != SchemaInvalid {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestSecretMustBeOutOfReach(t *testing.T) {
	home := Resolve(t.TempDir())
	t.Setenv("HOME", home)
	work, tools := home+"/my work", home+"/tools"
	for _, c := range []struct {
		secret Secret
		want   Code
	}{
		{Secret{File: home + "/key"}, ""}, {Secret{Command: SecretCommand{tools + "/pass", "show", "work/key"}}, ""},
		{Secret{File: tools + "/key"}, PolicyDenied}, {Secret{Command: SecretCommand{work + "/get"}}, PolicyDenied},
		{Secret{Command: SecretCommand{"sh", "-c", `cat "$HOME/cache/key" | head -1`}}, PolicyDenied},
		{Secret{Command: SecretCommand{"vault", "--config=" + home + "/cache/x"}}, PolicyDenied},
	} {
		if err := CheckSecrets([]Secret{c.secret}, []string{work, tools}, []string{work, home + "/cache"}); CodeOf(err) != c.want {
			t.Errorf("%+v: got %v", c.secret, err)
		}
	}
}

func TestStrayEgress(t *testing.T) {
	p := Policy{
		EgressAllow: []EgressEntry{{Host: "a.example.com", Port: 443, Requests: &Requests{}}, {Host: "a.example.org", Port: 443, Requests: &Requests{}}, {Host: "*.example.com", Port: 443}},
		Secrets:     []Secret{{Env: "KEY", Hosts: []string{"b.example.com", "*.example.org", "b.example.com:8443"}}},
	}
	if got := p.StrayEgress(); len(got) != 2 || !strings.Contains(got[0].Message, "egressAllow[0]") || !strings.Contains(got[1].Hint, "b.example.com:8443") {
		t.Errorf("got %+v", got)
	}
}
