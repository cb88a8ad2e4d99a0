package integration

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

const gitName = "git.example.com"

// newForge serves /git/project to the user's login, and echoes any other request.
func newForge(r *rig.Rig) (w *internet, refs func() string) {
	www := r.Mkdir(r.Base + "/www")
	mux := http.NewServeMux()
	mux.Handle("/git/", needsKey(gitBackend(r, www)))
	mux.HandleFunc("/", echoesRequest)
	w = newInternet(r, mux)
	r.Host(`git init -q --bare "$1/project" && git init -q && git commit -qm first --allow-empty && git push -q "$1/project" main main:agent/old &&
		git remote add origin "https://$2/git/project" && git config --global credential.helper store`, www, gitName).OK()
	return w, func() string {
		return r.Host(`git -c safe.directory='*' -C "$1/project" for-each-ref --format='%(refname:short)=%(subject)'`, www).OK().Text()
	}
}

func TestGitGrantLendsTheUsersCredential(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		w, refs := newForge(r)
		// The workspace's config is a command's to write, in effect.
		r.Host(`git config credential.helper "!touch $1/escaped"`, r.Base).OK()
		w.up(nil)
		r.Inside("git fetch").Fails().Says("EGRESS_DENIED")

		// This shell starts before the grant, as an agent's would.
		early := r.Command("realmctl", "exec", "--background", "--", "sh", "-c", "echo ready; read go; git ls-remote origin main 2>&1")
		release, err := early.StdinPipe()
		rig.Must(t, err)
		said := r.Start(early)
		_, err = said.ReadString('\n')
		rig.Must(t, err)
		r.Ctl("allow", "--git", gitName).OK()
		r.Inside("git fetch").Fails().Says("credential helper has none").Omits("Username")
		r.Write(r.Home+"/.git-credentials", "https://me:wrong@"+gitName+"\n")
		r.Inside("git fetch").Fails().Says("refused the login")
		r.Write(r.Home+"/.git-credentials", "https://me:"+realKey+"@"+gitName+"\n")
		fmt.Fprintln(release)
		if line, _ := said.ReadString('\n'); !strings.HasSuffix(line, "\trefs/heads/main\n") {
			t.Errorf("the running shell's git said %q", line)
		}

		r.Inside(noProxy + `git commit -qm second --allow-empty && git push -q origin main :agent/old`).OK()
		r.Inside(`GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git clone -q "https://$1/git/project" /tmp/clone && git -C /tmp/clone log -1 --format=%s`, gitName).Prints("second").Omits("Authorization")
		if got := refs(); got != "main=second" {
			t.Errorf("the server has %q", got)
		}
		r.Inside(`curl -sS "https://$1/api/user"`, gitName).Says("key=false")
		r.Inside(`curl -sS "https://$1/api/info/refs?service=git-upload-pack"`, gitName).Says("did not answer as a git server").Omits("key=")
		r.Inside(`curl -sS -H 'Accept: application/vnd.git-lfs+json' -d {} "https://$1/p.git/info/lfs/objects/batch"`, gitName).Says("key=true", "Basic ****")
		r.Inside(`printf 'url=https://%s\n' "$1" | GIT_TERMINAL_PROMPT=0 git credential fill`, gitName).Fails().Omits("sesame")
		r.Nowhere("sesame", r.State, r.Workspace)
		if _, err := os.Stat(r.Base + "/escaped"); err == nil {
			t.Error("the workspace's helper ran on the host")
		}
		r.Ctl("revoke", "--git", gitName).OK()
		r.Inside("git fetch").Fails().Says("EGRESS_DENIED")
	})
}

func TestGitGrantLimitsPushes(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		w, refs := newForge(r)
		r.Write(r.Home+"/.git-credentials", "https://me:"+realKey+"@"+gitName+"\n")
		w.up(nil)
		r.Ctl("allow", "--git", gitName, "--push", "agent/*").OK()
		// Past 1 MiB, git probes the server and then sends the pack in chunks.
		r.Inside(`head -c 3000000 /dev/urandom > large && git add large && git commit -qm second && git tag v1`).OK()
		refused := map[string]string{
			"main": "only agent/* may be pushed", "v1": "only agent/*", "main:agent/new main": "another ref", ":agent/old": "may not be deleted",
			"-o merge main:agent/new": "push options",
		}
		for args, why := range refused {
			r.Inside("git push origin "+args).Fails().Says("[remote rejected]", why, "notice: EGRESS_DENIED")
		}
		if got := refs(); got != "agent/old=first\nmain=first" {
			t.Errorf("after the refusals the server has %q", got)
		}
		r.Inside(`git push -q origin main:agent/a/b main:agent/old && git push -qf origin main~:agent/old && git fetch -q`).OK()
		if got := refs(); got != "agent/a/b=second\nagent/old=first\nmain=first" {
			t.Errorf("the server has %q", got)
		}
		r.Inside(`curl -sS -X PATCH -d '{"force": true}' "https://$1/api/refs/heads/main"`, gitName).Says("key=false")
		r.Inside(`curl -sS -H 'Content-Type: application/x-git-upload-pack-request' -d {} "https://$1/api/git-upload-pack"`, gitName).Says("key=false")
		r.Inside(`curl -sS -H 'Accept: application/vnd.git-lfs+json' -d {} "https://$1/p.git/info/lfs/objects/batch"`, gitName).Says("key=false")
		for args := range refused {
			w.host(`GIT_SSL_CAINFO="$1" git push origin `+args, w.ca).OK()
		}
	})
}
