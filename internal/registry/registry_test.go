package registry

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"realm/internal/outside"
	"realm/spec"
)

func summary(a answer) string {
	g, notices := a.grants("it", func(host string) bool { return strings.HasPrefix(host, "corp.") })
	var lines []string
	for _, e := range g.EgressAllow {
		lines = append(lines, strings.TrimPrefix(e.AllowLine(), "realmctl allow "))
	}
	return fmt.Sprint(lines, g.HostPorts, g.Env, len(notices))
}

const (
	npmDefault = "; \"default\" config from default values\n\nregistry = \"https://npm.example.com/\"\nreplace-registry-host = \"https://no.example.com\"\n"
	npmOwn     = "\n; registry = \"https://npm.example.com/\" ; overridden by user\n@a:registry = \"https://me:***@corp.example.com:8443/a/\"\nregistry = \"http://localhost:4873/\"\n"
	pipOwn     = ":env:.index-url='https://me:SECRET@env.example.com/simple?token=SECRET'\nglobal.index-url='https://no.example.com'\nglobal.extra-index-url='\\nhttp://a.example.com\\n/wheels'\n"
)

func TestAnswersBecomeGrants(t *testing.T) {
	for want, a := range map[string]answer{
		"[npm.example.com:443] [] map[] 0": readNpm(npmDefault),
		"[--private corp.example.com:8443] [4873] map[npm_config_@a:registry:https://corp.example.com:8443/a/ npm_config_registry:http://localhost:4873/] 1": readNpm(npmOwn),
		"[env.example.com:443 a.example.com:80] [] map[PIP_EXTRA_INDEX_URL:http://a.example.com /wheels PIP_INDEX_URL:https://env.example.com/simple] 1":     readPip(pipOwn),
		"[] [] map[] 1": {registries: []string{"direct", "file:///x", "ssh://git.example.com/x", "https://nexus/", "https://a.example.com:0"}},
		// A registry's pages cannot lead to this machine or a private network.
		"[corp.example.com:443] [] map[] 0": {downloads: []string{"http://localhost:22", "http://127.0.0.1:22", "http://10.0.0.1", "https://*.example.com", "https://corp.example.com/{crate}"}},
	} {
		if got := summary(a); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestCargoIsReadFromItsHome(t *testing.T) {
	home := t.TempDir()
	for name, text := range map[string]string{
		"config.toml": "[registries.my-own]\nindex = \"sparse+https://own.example.com:8443/\"\n[source.mirror]\nregistry = \"sparse+https://mirror.example.com/\"\n",
		"registry/index/the-index.example.com-1234/config.json": `{"dl": "https://files.example.com/crates"}`,
		"registry/index/own.example.com-5678/config.json":       `{"dl": "https://own.example.com:8443/dl"}`,
		"registry/index/forge.example.com-9abc/config.json":     `{"dl": "https://no.example.com"}`,
		"registry/index/forge.example.com-9abc/.git/HEAD":       "",
	} {
		if os.MkdirAll(filepath.Dir(home+"/"+name), 0o755) != nil || os.WriteFile(home+"/"+name, []byte(text), 0o644) != nil {
			t.Fatal("cannot lay out the home")
		}
	}
	user := outside.Runner{Env: map[string]string{"CARGO_HOME": home}}
	const want = "[own.example.com:8443 mirror.example.com:443 files.example.com:443 the-index.example.com:443] [] map[CARGO_REGISTRIES_MY_OWN_INDEX:sparse+https://own.example.com:8443/] 0"
	if a, err := askCargo(t.Context(), user, ""); err != nil || summary(a) != want {
		t.Errorf("got %s, %v", summary(a), err)
	}
	user.Writable = []string{home}
	if a, err := askCargo(t.Context(), user, ""); err == nil || summary(a) != "[] [] map[] 0" {
		t.Errorf("from a home that commands can write: %s, %v", summary(a), err)
	}
}

// FuzzAnswers requires that whatever a package manager prints gives grants that
// a policy would take, with no wildcard and no password.
func FuzzAnswers(f *testing.F) {
	for _, out := range []string{npmDefault, npmOwn, pipOwn} {
		f.Add(out)
	}
	f.Fuzz(func(t *testing.T, out string) {
		for _, a := range []answer{readNpm(out), readPip(out), {downloads: strings.Fields(out)}} {
			g, _ := a.grants("it", func(string) bool { return false })
			if err := g.Check(); err != nil || strings.Contains(fmt.Sprint(g.EgressAllow), "*") || spec.GrantsEgress(g.EgressAllow, spec.EgressEntry{Host: "127.0.0.1", Port: 80}) {
				t.Fatalf("%+v: %v", g, err)
			}
			for _, text := range strings.Fields(fmt.Sprint(g.Env["PIP_INDEX_URL"], " ", g.Env["npm_config_registry"])) {
				if u, _ := parseURL(text); u != nil && u.User != nil {
					t.Fatalf("%q has a password", text)
				}
			}
		}
	})
}
