package agent

import (
	"strings"
	"testing"

	"realm/spec"
)

func TestBinaryFileWithASecretIsLeftOut(t *testing.T) {
	const key, description = "plain-made-up-key", `{"copy":[".a"],"models":[{"url":"https://api.example.com","keys":["$KEY"]}]}`
	w := newWorld(t, map[string]string{
		".a/m.pyc": "\x00z" + key, ".a/wide.txt": strings.Join(strings.Split(key, ""), "\x00"), ".a/cache.db": "\x00" + token, ".a/logo.png": "\x00logo",
	})
	if w.furnish(description); read(w.private, ".a/m.pyc") == "" {
		t.Fatal("the file is left out even before its text is a key")
	}
	s := w.furnish(description, "KEY="+key)
	for name, copied := range map[string]bool{"m.pyc": false, "wide.txt": false, "cache.db": false, "logo.png": true} {
		if got := read(w.private, ".a/"+name); (got != "") != copied || strings.Contains(notices(s), name) == copied {
			t.Errorf("%s holds %q, with %s", name, got, notices(s))
		}
	}
}

func TestCopiesThatLoseASecretAreNamed(t *testing.T) {
	changed := map[string]string{
		"deploy.md": "kept " + token, ".mcp.json": `{"kept":{"env":{"DB_PASSWORD":"hunter","API_TOKEN":"hunter"}}}`,
		"extension.json": `{"mcpServers":{"kept":{"args":["--token","hunter"]}}}`,
	}
	whole := map[string]string{
		"a.py": `secret = base64.b64decode("aGk=")`, "package.json": `{"name":"mcp","dependencies":{"js-tokens":"^4"}}`,
		"b/.mcp.json": `{"s":{"args":[null,1],"env":{"API_TOKEN":"${T}"}}} // kept`,
	}
	files := map[string]string{}
	for _, group := range []map[string]string{changed, whole} {
		for name, text := range group {
			files[".a/"+name] = text
		}
	}
	w := newWorld(t, files)
	said := notices(w.furnish(`{"copy":[".a"]}`))
	for name := range changed {
		if got := read(w.private, ".a/"+name); !strings.Contains(got, "kept") || strings.Contains(got, "hunter") || strings.Contains(got, token) || !strings.Contains(said, ".a/"+name) {
			t.Errorf("%s holds %s, with %s", name, got, said)
		}
	}
	for name, text := range whole {
		if got := read(w.private, ".a/"+name); got != text || strings.Contains(said, ".a/"+name) {
			t.Errorf("%s holds %s, with %s", name, got, said)
		}
	}
}

func TestRealmsOwnFilesAreNotCopied(t *testing.T) {
	const control = ".local/state/other"
	files := map[string]string{control: "a", ".local/state/realm/audit": "a", ".config/realm/policy.json": `{"workspaceRoots":["/a"]}`, ".config/lent": "a"}
	w := newWorld(t, files)
	s, err := w.plan(`{"copy":[".local",".config"]}`)
	w.must(err)
	s.Policy.Secrets = []spec.Secret{{File: w.home + "/.config/lent"}}
	w.must(s.Furnish())
	for rel := range files {
		if got := read(w.private, rel); (got != "") != (rel == control) || len(s.Notices) != 3 {
			t.Errorf("%s holds %q, with %s", rel, got, notices(s))
		}
	}
}
