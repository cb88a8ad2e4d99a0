package registry

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"realm/internal/dotenv"
	"realm/internal/outside"
	"realm/internal/redact"
	"realm/spec"
)

// This file copies the user's choice of registries into a session. It runs no
// program, since every start waits for it. Each choice goes where it ranks
// below a project's own, as it does outside.

// Settings is what a container gets, by path inside and by name.
type Settings struct {
	Files, Env map[string]string
	user       outside.Runner
}

// ReadSettings reads the user's settings, and takes from them only keys that it knows.
func ReadSettings(user outside.Runner, mounts []spec.Mount) Settings {
	// Its question at every run would be refused, and blamed for whatever else went wrong.
	c := Settings{Files: map[string]string{}, Env: map[string]string{"npm_config_update_notifier": "false"}, user: user}
	home := user.Getenv("HOME")
	config := cmp.Or(user.Getenv("XDG_CONFIG_HOME"), home+"/.config")
	c.npm("/etc/npmrc", cmp.Or(user.Getenv("NPM_CONFIG_USERCONFIG"), user.Getenv("npm_config_userconfig"), home+"/.npmrc"))
	c.yarn(home + "/.yarnrc.yml")
	c.pip("/etc/pip.conf", home+"/.pip/pip.conf", config+"/pip/pip.conf", user.Getenv("PIP_CONFIG_FILE"))
	c.uv("/etc/uv/uv.toml", config+"/uv/uv.toml")
	c.cargo(cmp.Or(user.Getenv("CARGO_HOME"), home+"/.cargo"))
	c.maven(home+"/.m2", mounts)
	for line := range strings.Lines(c.read(config + "/go/env")) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), "="); slices.Contains(variables, name) && value != "" {
			c.Env[name] = harmless(value)
		}
	}
	for _, name := range variables {
		if value := user.Getenv(name); value != "" {
			c.Env[name] = harmless(value)
		}
	}
	return c
}

var variables = []string{
	"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "NPM_CONFIG_REGISTRY", "npm_config_registry", "COREPACK_NPM_REGISTRY",
	"YARN_NPM_REGISTRY_SERVER", "BUN_CONFIG_REGISTRY", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX",
}

// unusable stands for a registry whose very address may be a token. Were the
// setting left out, private names would be looked for in the public registry.
const unusable = "https://" + dotenv.Host + "/"

// harmless returns a list of URLs and words without any secret.
func harmless(list string) string {
	list = withoutPasswords(list, ",| ")
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(",| ", r) }) {
		if u, _ := parseURL(item); u != nil && hasToken(u.Path) {
			list = strings.Replace(list, item, unusable, 1)
		}
	}
	return list
}

func hasToken(path string) bool {
	// Azure's feeds are named by ids, and take their token apart.
	return !strings.Contains(path, "/_packaging/") && (redact.Text(path) != path || slices.ContainsFunc(strings.Split(path, "/"), func(part string) bool {
		return len(part) >= 12 && !strings.ContainsAny(part, "-.") && redact.LooksRandom(part)
	}))
}

// read joins the files that exist, and that no command could have written.
func (c Settings) read(paths ...string) (text string) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && c.user.Trusts(path) {
			data, _ := os.ReadFile(path)
			text += strings.TrimPrefix(string(data), "\ufeff") + "\n"
		}
	}
	return text
}

func (c Settings) put(path, text string) bool {
	if text != "" {
		c.Files[path] = text
	}
	return text != ""
}

var npmKeys = []string{"registry", "ignore-scripts", "legacy-peer-deps", "engine-strict", "save-exact", "save-prefix", "min-release-age", "fund", "audit", "omit-lockfile-registry-resolved", "replace-registry-host"}

// npm also serves pnpm and Yarn 1.
func (c Settings) npm(files ...string) {
	text := ""
	for line := range strings.Lines(c.read(files...)) {
		key, value, _ := strings.Cut(line, "=")
		if key = strings.TrimSpace(key); slices.Contains(npmKeys, key) || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry") {
			text += key + "=" + harmless(firstWord(value)) + "\n"
		}
	}
	if c.put(spec.OwnDir+"/npmrc", text) {
		c.Env["NPM_CONFIG_GLOBALCONFIG"] = spec.OwnDir + "/npmrc"
	}
}

// firstWord leaves out a value's quotes, and any comment after it.
func firstWord(value string) string { return strings.Trim(append(strings.Fields(value), "")[0], `"'`) }

// yarn takes the default registry and each scope's. Yarn looks for its file in every folder up to the root.
func (c Settings) yarn(file string) {
	var text, scopes, section, scope string
	for line := range strings.Lines(c.read(file)) {
		key, value, isKey := strings.Cut(strings.TrimSpace(line), ":")
		switch server, top := `npmRegistryServer: "`+harmless(firstWord(value))+"\"\n", strings.HasPrefix(line, key); {
		case !isKey || strings.HasPrefix(key, "#"):
		case top && key == "npmRegistryServer":
			text += server
		case top:
			section = key
		case section == "npmScopes" && key == "npmRegistryServer":
			scopes += "  " + scope + ":\n    " + server
		case firstWord(value) == "":
			scope = key
		}
	}
	if scopes != "" {
		text += "npmScopes:\n" + scopes
	}
	c.put("/.yarnrc.yml", text)
}

func (c Settings) pip(files ...string) {
	settings, section, key := map[string]string{}, "", ""
	for line := range strings.Lines(c.read(files...)) {
		switch text := strings.TrimSpace(line); {
		case text == "" || text[0] == '#' || text[0] == ';':
		case line[0] == ' ' || line[0] == '\t':
			settings[key] += " " + text
		case text[0] == '[':
			section = text
		default:
			end := strings.IndexAny(text+"=", "=:")
			key = section + strings.ReplaceAll(strings.TrimSpace(text[:end]), "_", "-")
			settings[key] = text[min(end+1, len(text)):]
		}
	}
	text := ""
	for _, key := range []string{"index-url", "extra-index-url", "trusted-host"} {
		if value := strings.TrimSpace(cmp.Or(settings["[install]"+key], settings["[global]"+key])); value != "" {
			text += key + " = " + harmless(value) + "\n"
		}
	}
	if text != "" {
		c.put("/etc/pip.conf", "[global]\n"+text)
	}
}

func (c Settings) uv(files ...string) {
	c.put("/etc/uv/uv.toml", c.onlyKeys(files, "index-url", "extra-index-url", "index-strategy", "name", "url", "default", "explicit", "index", "pip"))
}

// cargo's file, too, is looked for up to the root.
func (c Settings) cargo(home string) {
	c.put("/.cargo/config.toml", c.onlyKeys([]string{home + "/config.toml", home + "/config"}, "registries", "source", "registry", "index", "replace-with", "directory", "default", "protocol"))
}

// onlyKeys merges TOML files, and keeps the keys that are listed. Below the top, tables may have any name.
func (c Settings) onlyKeys(files []string, keys ...string) string {
	all := map[string]any{}
	for _, file := range files {
		_ = toml.Unmarshal([]byte(c.read(file)), &all)
	}
	maps.DeleteFunc(all, func(key string, _ any) bool { return !slices.Contains(keys, key) })
	text, _ := toml.Marshal(prune(all, keys))
	return string(text)
}

func prune(value any, keys []string) any {
	switch v := value.(type) {
	case string:
		if index, sparse := strings.CutPrefix(v, "sparse+"); sparse {
			return "sparse+" + harmless(index)
		}
		return harmless(v)
	case []any:
		for i := range v {
			v[i] = prune(v[i], keys)
		}
	case map[string]any:
		for key, member := range v {
			table, isTable := member.(map[string]any)
			if v[key] = prune(member, keys); isTable && len(table) == 0 || !isTable && !slices.Contains(keys, key) {
				delete(v, key)
			}
		}
	}
	return value
}
