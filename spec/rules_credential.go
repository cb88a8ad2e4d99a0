package spec

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	credentialFolders = []string{".ssh", ".gnupg", ".azure", ".config/gcloud"}
	credentialFiles   = []string{".aws/credentials", ".aws/config", ".kube/config", ".docker/config.json", ".netrc", ".git-credentials", ".pypirc",
		".cargo/credentials.toml", ".cargo/credentials", ".gem/credentials",
		// The logins of coding agents.
		".credentials.json", ".claude.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".gemini/gemini-credentials.json",
		".gemini/mcp-oauth-tokens.json", "opencode/auth.json", "opencode/mcp-auth.json"}
	sshKeys      = []string{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}
	envTemplates = []string{".example", ".sample", ".template", ".dist"}
	npmSecret    = sync.OnceValue(func() *regexp.Regexp {
		// A value such as ${NPM_TOKEN} only names a variable.
		return regexp.MustCompile(`(?mi)^[^#;\n]*(_authToken|_auth|_password)"?[ \t]*=[ \t]*"?([^$"\s]|\$[^{])`)
	})
	// A token may stand alone, in the place of the user's name.
	urlSecret = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^[^#;\n]*://[^/\s@]+@`) })
)

func credentialRule(rel string, isDir bool, head func() []byte) string {
	for _, folder := range credentialFolders {
		if passesThrough(rel, folder) || isDir && endsWith(rel, folder) {
			return folder + "/"
		}
	}
	// A folder named .env is a Python environment.
	if isDir {
		return ""
	}
	for _, file := range credentialFiles {
		if endsWith(rel, file) {
			return file
		}
	}
	name := path.Base(rel)
	switch ext := path.Ext(name); {
	case name == ".env":
		return ".env"
	case strings.HasPrefix(name, ".env.") && !slices.Contains(envTemplates, ext):
		return ".env.*"
	case ext == ".p12", ext == ".pfx":
		return "*" + ext
	case (ext == ".pem" || ext == ".key") && bytes.Contains(head(), []byte("PRIVATE KEY")):
		return "*" + ext + " that holds a private key"
	case (name == ".npmrc" || endsWith(rel, "etc/npmrc")) && npmSecret().Match(head()):
		return ".npmrc that holds a token or password"
	case name == "pip.conf" && urlSecret().Match(head()):
		return "pip.conf that holds a password"
	case name == "auth.json" && bytes.Contains(head(), []byte(`"OPENAI_API_KEY"`)):
		// CODEX_HOME can have any name. Codex writes this key for every kind of login.
		return "auth.json that holds a login of Codex"
	case strings.HasPrefix(name, ".claude.json.backup"):
		return ".claude.json.backup*"
	case ext == ".pub":
		return ""
	}
	for _, key := range sshKeys {
		if strings.HasPrefix(name, key) {
			return key + "*"
		}
	}
	return ""
}

// endsWith compares whole segments.
func endsWith(rel, suffix string) bool {
	before, ok := strings.CutSuffix(rel, suffix)
	return ok && (before == "" || before[len(before)-1] == '/')
}

// passesThrough reports whether rel lies below a folder whose path ends with the segments of dir.
func passesThrough(rel, dir string) bool {
	for from := 0; ; from++ {
		at := strings.Index(rel[from:], dir)
		if at < 0 {
			return false
		}
		from += at
		if (from == 0 || rel[from-1] == '/') && strings.HasPrefix(rel[from+len(dir):], "/") {
			return true
		}
	}
}

// plainName reports that no built-in credential rule applies to a name outside a dotted folder.
// A scan passes over such a name, so it must be false for each undotted name in the lists above.
func plainName(name string) bool {
	switch path.Ext(name) {
	case ".pem", ".key", ".p12", ".pfx":
		return false
	}
	return name[0] != '.' && name != "npmrc" && name != "pip.conf" && !strings.HasSuffix(name, "auth.json") && !strings.HasPrefix(name, "id_")
}
