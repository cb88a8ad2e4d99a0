package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

func TestHostInstall(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for name, file := range map[string]string{
			"omp": ".omp/agent/extensions/realm.js", "claude": ".claude.json", "codex": ".codex/config.toml",
			"gemini": ".gemini/settings.json", "cursor": ".cursor/mcp.json",
		} {
			file = filepath.Join(r.Home, file)
			r.Ctl("host", "install", name, "--dry-run").OK().Says("would create " + file)
			r.Ctl("host", "uninstall", name).OK().Says("needs no change")
			if r.Exists(file) {
				t.Fatalf("%s exists too early", file)
			}
			r.Ctl("host", "install", name).OK().Says("created "+file, "unguarded")
			r.Ctl("host", "uninstall", name, "--dry-run").OK().Says("would ")
			got := r.Read(file)
			if !strings.Contains(got, rig.Bin+"/realmctl") || !strings.Contains(got, r.Policy) || !strings.Contains(got, r.State) || strings.Contains(got, r.Workspace) {
				t.Errorf("%s must name the program, policy and state folder, and no workspace:\n%.500s", file, got)
			}
			var again struct{ File, Action string }
			if r.Ctl("host", "install", name, "--json").OK().JSON(&again); again.File != file || again.Action != "none" {
				t.Errorf("a second install gave %+v", again)
			}
			if r.Ctl("host", "uninstall", name).OK(); r.Exists(file) && strings.Contains(r.Read(file), "realm") {
				t.Errorf("uninstall left:\n%s", r.Read(file))
			}
		}
		r.Ctl("host", "install", "nano").Exits(2).Says("claude|codex")
		broken := r.Write(r.Home+"/.claude.json", `{"a": `)
		if r.Ctl("host", "install", "claude").Refused(spec.SchemaInvalid); r.Read(broken) != `{"a": ` {
			t.Error("a broken file was changed")
		}
	})
}

func TestHostInstallThroughALink(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	link := r.Mkdir(r.Home+"/bin") + "/realmctl"
	r.Host(`cp "$1"/realmctl "$2"/realmctl-1.0 && ln -s ../realmctl-1.0 "$3"`, rig.Bin, r.Home, link).OK()
	host := func(verb string) rig.Result { return r.Run(r.Command(link, "host", verb, "claude")).OK() }
	host("install")
	if got := r.Read(r.Home + "/.claude.json"); !strings.Contains(got, `"`+link+`"`) {
		t.Errorf("the entry does not name the link:\n%s", got)
	}
	host("install").Says("needs no change")
	host("uninstall").Omits("needs no change")
}

// Each real host adds a server of its own, and must still list it after Realm
// has come and gone. They run with no network.
func TestHostInstallIsListedByTheRealHost(t *testing.T) {
	for name, c := range map[string]struct {
		program string
		add     []string
		// listed shows, where the host connects to list, that it could.
		listed string
	}{
		"claude": {"@anthropic-ai/claude-code/cli-wrapper.cjs", []string{"--scope", "user", "other", "--", "/bin/false"}, "Connected"},
		"codex":  {"@openai/codex/bin/codex.js", []string{"other", "--", "/bin/false"}, "enabled"},
		"gemini": {".bin/gemini", []string{"--scope", "user", "other", "/bin/false"}, "Connected"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, os.Geteuid())
			node, err := exec.LookPath("node")
			rig.Must(t, err)
			r.Write(r.Home+"/.gemini/trustedFolders.json", `{"`+r.Workspace+`": "TRUST_FOLDER"}`)
			r.Write(r.Home+"/.claude.json", `{"projects": {"`+r.Workspace+`": {"hasTrustDialogAccepted": true}}}`)
			mcp := func(args ...string) rig.Result {
				isolated := []string{"--map-current-user", "--net", node, mcpPeer("node_modules/" + c.program), "mcp"}
				return r.Run(r.Command("unshare", append(isolated, args...)...)).OK()
			}
			mcp(append([]string{"add"}, c.add...)...)
			r.Ctl("host", "install", name).OK()
			list := mcp("list").Says("other", rig.Bin+"/realmctl")
			for line := range strings.Lines(list.Stdout + list.Stderr) {
				if strings.Contains(line, "/realmctl") && !strings.Contains(line, c.listed) {
					t.Errorf("want %q in %q", c.listed, line)
				}
			}
			r.Ctl("host", "uninstall", name).OK()
			mcp("list").Says("other").Omits("realmctl")
			r.AwaitNothingLeft()
		})
	}
}
