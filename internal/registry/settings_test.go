package registry

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"realm/internal/outside"
)

func TestReadSettingsKeepsRegistriesAndDropsTokens(t *testing.T) {
	const url = "https://me:hunter2,x@r.example.com/all/"
	for file, c := range map[string]struct{ text, want string }{
		".npmrc":               {"\ufeff@acme:registry = \"" + url + "\" ; note\r\n//r.example.com/:_authToken=hunter2\nkey=hunter2\n", "@acme:registry=https://r.example.com/all/\n"},
		".yarnrc.yml":          {"npmAuthToken: hunter2\nnpmScopes:\n  acme:\n    npmAuthToken: hunter2\n    npmRegistryServer: '" + url + "'\n", "npmScopes:\n  acme:\n    npmRegistryServer: \"https://r.example.com/all/\"\n"},
		".config/pip/pip.conf": {"[global]\nproxy = hunter2\nextra_index_url =\n  " + url + "\n  https://r.example.com/kJxQmWvBnRtYcLdF/\n", "extra-index-url = https://r.example.com/all/ " + unusable},
		".config/uv/uv.toml":   {"publish-token = 'hunter2'\n[[index]]\nurl = '" + url + "'\ndefault = true\npassword = 'hunter2'\n", "default = true\nurl = 'https://r.example.com/all/'"},
		".cargo/config.toml":   {"[env]\nA = 'hunter2'\n[registries.acme]\nindex = 'sparse+" + url + "'\ntoken = 'hunter2'\n", "index = 'sparse+https://r.example.com/all/'"},
		".config/go/env":       {"GOPROXY=" + url + ",direct\nGOAUTH=hunter2\n", "GOPROXY:https://r.example.com/all/,direct"},
		".m2/settings.xml":     {"<settings><servers><server><password>hunter2</password></server></servers><mirrors><mirror><url>" + url + "</url></mirror></mirrors></settings>", "<url>https://r.example.com/all/</url>"},
	} {
		home := t.TempDir()
		if err := errors.Join(os.MkdirAll(filepath.Dir(home+"/"+file), 0o700), os.WriteFile(home+"/"+file, []byte(c.text), 0o600)); err != nil {
			t.Fatal(err)
		}
		user := outside.Runner{Env: map[string]string{"HOME": home}}
		for _, name := range append([]string{"XDG_CONFIG_HOME", "CARGO_HOME", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig"}, variables...) {
			user.Env[name] = ""
		}
		read := func() string { c := ReadSettings(user, nil); return fmt.Sprint(c.Files, c.Env) }
		if got := read(); !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s gave %s", file, got)
		}
		if user.Writable = []string{home}; strings.Contains(read(), "r.example.com") {
			t.Errorf("%s was taken from a folder that commands write", file)
		}
	}
}
