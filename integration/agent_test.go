package integration

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
	"realm/spec"
)

// shellAgent installs an agent, mine, that runs its first argument as a script.
// The keys are added to its description, and the policy's are returned.
func shellAgent(r *rig.Rig, keys map[string]any) map[string]any {
	rig.Must(r.T, os.Chmod(r.Write(r.Home+"/.mine/bin/mine", "#!/bin/bash\neval \"$1\"\n"), 0o755))
	described := map[string]any{"program": "mine"}
	maps.Copy(described, keys)
	policy := map[string]any{"agents": map[string]any{"mine": described}}
	r.SetPolicy(policy)
	return policy
}

func asAgent(r *rig.Rig, script string) rig.Result {
	r.T.Helper()
	return r.Ctl("agent", "mine", "--", script)
}

func TestAgentRefusalsNameTheNextStep(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		shellAgent(r, nil)
		r.Ctl("agent").Exits(125).Says("claude, codex, gemini, opencode")
		r.Ctl("agent", "clod").Exits(125).Says("codex, gemini, mine", "describe it")
		r.Ctl("agent", "mine", "-p", "x").Exits(125).Says("go after --")
		r.Ctl("agent", "mine", "--yolo").Exits(125).Says("add yolo")
		r.Ctl("agent", "opencode").Exits(125).Says("not installed")
		r.Ctl("agent", "codex", "--describe").OK().Says(`"program": "codex"`)
		asAgent(r, "exit 7").Exits(7).Says("mine changed no file")
		r.Dir = r.Mkdir(r.Home + "/other")
		asAgent(r, "touch ran").Refused(spec.PolicyDenied).Says("realmctl init")
	})
}

func TestAnAgentsSummaryNamesWhatGitIgnores(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		shellAgent(r, nil)
		r.Host("git init -q && echo data >.gitignore && mkdir data && echo 1 >data/a && echo 2 >data/b").OK()
		asAgent(r, "rm data/a").OK().Says("changed only what a diff leaves out, such as data").Omits("no file")
		asAgent(r, "rm data/b; touch new").OK().Says("1 added", "also what a diff leaves out, such as data")
		asAgent(r, "git add -A && git commit -qm all").OK().Says("changed no file")
	})
}

func TestAgentOffersInit(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		shellAgent(r, nil)
		r.Dir = r.Mkdir(r.Home + "/other")
		term := startOnTerminal(t, r, r.Command("sh", "-c", `realmctl agent mine -- 'touch refused'; realmctl agent mine -- 'touch ran'`))
		term.expect("[y/N]")
		term.send("\n")
		term.expect("was not granted")
		term.expect("[y/N]")
		term.send("y\n")
		term.expect("1 added")
		r.Host("ls").Prints("ran\n")
	})
}

func TestAgentSummaryIsItsOwn(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		shellAgent(r, map[string]any{"quiet": []string{"telemetry.example.com"}})
		const fetch = "curl -sm5 http://%s.example.com/ >/dev/null; "
		other := r.Command("realmctl", "agent", "mine", "--", "touch theirs; echo ready; until [ -e /tmp/go ]; do sleep .02; done; "+fmt.Sprintf(fetch, "theirs")+"touch also /tmp/did; sleep 600")
		_, err := r.Start(other).ReadString('\n')
		rig.Must(t, err)
		result := asAgent(r, `realmctl mark prompt two files; realmctl mark tool a; echo a >a; realmctl mark tool b; echo b >b; realmctl mark stop
			touch /tmp/go; until [ -e /tmp/did ]; do sleep .02; done; `+fmt.Sprintf(fetch+fetch, "telemetry", "wanted"))
		result.OK().Says("2 added, 0 changed, 0 deleted: a, b", "wanted.example.com").Omits("theirs").Omits("telemetry")
		r.Ctl("audit").Says("telemetry.example.com")
		r.Ctl("status").OK().Says(".mine/bin/mine")
		// The hint's commands, as printed.
		next := strings.Split(result.Stderr[strings.LastIndex(result.Stderr, "hint:"):], "`")
		r.Host(next[1]).OK().Says("+a", "+b").Omits("also")
		r.Host(next[3]).OK()
		r.Host("ls").Prints("also\ntheirs\n")
	})
}

func TestAgentsReadsDoNotPushItsWritesOutOfTheHistory(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		policy := shellAgent(r, nil)
		policy["checkpoints"] = map[string]any{"keep": 5}
		r.SetPolicy(policy)
		asAgent(r, `for f in a b; do realmctl mark tool write $f; touch $f; for i in $(seq 12); do realmctl mark tool read $f$i.; done; done`).OK()
		r.Ctl("checkpoint").OK()
		r.Ctl("history").OK().Says("write a", "write b", "read b12.").Omits("read a1.")
	})
}

func TestRealmctlInsideSaysWhereItIs(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"mounts": []spec.Mount{{Source: rig.Bin, Target: "/opt/realm"}}})
		for _, program := range []string{"realmctl", "/opt/realm/realmctl"} {
			r.Inside(program+" status").OK().Says("inside Realm's sandbox", r.Workspace)
			r.Inside(program + " allow example.com:443").Fails().Says("outside the sandbox")
			r.Inside(program + " mark tool x").Fails().Says("not started by `realmctl agent`")
			r.Inside("echo {} | " + program + " mark tool --hook").OK()
		}
		r.Ctl("mark", "tool").Refused(spec.PolicyDenied)
	})
}

func TestAgentHasTheUsersSettingsWithoutTheirTokens(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		shellAgent(r, map[string]any{"copy": []string{".mine/skills"}, "settings": map[string]any{".mine/config.json": map[string]any{"set": map[string]any{"update": false}}}})
		const config, token = `{"theme":"dark","servers":{"s":{"env":{"SERVICE_TOKEN":"hunter2hunter2"}}}}`, "ghp_" + "x7Kq2Vb9Lm4Tz8Rw1Yc6Hn3Jd5Pf0Gs7Ua2E"
		r.Write(r.Home+"/.mine/config.json", config)
		r.Write(r.Home+"/.mine/skills/deploy.md", "deploy with "+token)
		r.Write(r.Home+"/.mine/skills/.env", "A=hunter2")
		asAgent(r, "grep -r '' ~/.mine").OK().Says(`"dark"`, `"update": false`, "deploy with").Omits("hunter2").Omits(token)
		asAgent(r, "cd ~/.mine; echo kept >history; echo {} >config.json; echo planted >skills/deploy.md; rm -r skills; ln -s "+r.Home+"/.mine/bin skills").OK()
		r.Write(r.Home+"/.mine/skills/mine", "#!/bin/sh\necho replaced")
		asAgent(r, "cat ~/.mine/history ~/.mine/config.json").OK().Says("kept", `"dark"`).Omits("replaced")
		if r.Read(r.Home+"/.mine/config.json") != config || strings.Contains(r.Read(r.Home+"/.mine/skills/deploy.md"), "planted") {
			t.Error("the agent changed the user's own files")
		}
		const install = `echo >>"$0"`
		asAgent(r, install).Fails()
		r.Host(r.Home+`/.mine/bin/mine "$1"`, install).OK()
	})
}

func TestAgentCopiesNeitherTheStateNorThePolicy(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		shellAgent(r, map[string]any{"copy": []string{".mine"}})
		rig.Must(t, os.Symlink(r.State, r.Home+"/.mine/state"))
		rig.Must(t, os.Symlink(r.Policy, r.Home+"/.mine/policy"))
		asAgent(r, "ls ~/.mine").OK().Says("left out").Prints("bin\n")
	})
}

func TestBuiltInAgentsLendOrNameFurtherKeys(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for _, name := range []string{"claude", "opencode"} {
			rig.Must(t, os.Chmod(r.Write(r.Home+"/.local/bin/"+name, "#!/bin/sh\nenv; cat ~/.local/share/opencode/auth.json; true\n"), 0o755))
		}
		r.Write(r.Home+"/.local/share/opencode/auth.json", fmt.Sprintf(`{"deepseek":{"key":%q},"odd":{"key":%[1]q}}`, usersKey))
		r.Env = append(r.Env, "GROQ_API_KEY="+usersKey, "ANTHROPIC_CUSTOM_HEADERS=X-Gateway-Key: "+usersKey)
		r.Ctl("agent", "opencode").OK().Says("GROQ_API_KEY=realm-stand-in", `"key": "realm-stand-in`, "provider/odd/options/baseURL").Omits(usersKey)
		r.Ctl("agent", "claude").OK().Says("X-Gateway-Key: realm-stand-in").Omits(usersKey)
	})
}

func TestAgentsLoginFilesAreCredentialsInAMount(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		logins := []string{".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".local/share/opencode/auth.json"}
		var mounts []spec.Mount
		for _, login := range logins {
			path := r.Write(r.Base+"/shown/"+login, usersKey)
			mounts = append(mounts, spec.Mount{Source: path[:strings.LastIndex(path, "/")]})
		}
		r.SetPolicy(map[string]any{"mounts": mounts})
		for _, login := range logins {
			r.Denied(`grep -q real "$1"`, r.Base+"/shown/"+login)
			r.Denied(`grep -q real "$1"`, r.Write("copy/"+login, usersKey))
		}
	})
}

func TestAgentsOwnBaseURLGetsItsKeyAndNoOtherSecret(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
			fmt.Fprintf(w, "real=%v other=%v echo=%s", q.Header.Get("Key") == usersKey, q.Header.Get("Other") == "another-secret", q.Header.Get("Key"))
		}))
		defer server.Close()
		policy := shellAgent(r, map[string]any{"models": []any{map[string]any{"url": "https://api.example.com", "urlFrom": []string{"$MINE_URL"}, "keys": []string{"$MINE_KEY"}}}})
		policy["secrets"] = []any{map[string]any{"env": "OTHER", "fromEnv": "OTHER", "hosts": []string{"other.example.com"}}}
		policy["egressAllow"] = []any{map[string]any{"host": "other.example.com", "port": 443}}
		r.SetPolicy(policy)
		r.Env = append(r.Env, "MINE_KEY="+usersKey, "MINE_URL="+server.URL+"/v1", "OTHER=another-secret")
		r.Ctl("up").OK()
		const ask = `curl -sm5 -H "Key: $MINE_KEY" "$MINE_URL"`
		asAgent(r, `declare -p MINE_KEY MINE_URL >/tmp/saved; `+ask).OK().Says("real=true").Omits(usersKey)
		asAgent(r, ask+` -H "Other: $OTHER"`).Omits("other=true")
		rig.Eventually(t, "the loan has ended with the agent", func() bool {
			return strings.Contains(r.Ctl("exec", "bash", "-c", ". /tmp/saved; "+ask).Stdout, "EGRESS_DENIED")
		})
	})
}

func TestRefreshReachesTheUserThoughTheAgentHasLeft(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		w := newInternet(r, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			r.Write("asked", "")
			// By then the agent has gone, and its session has begun to end.
			for !r.Exists("left") {
				time.Sleep(20 * time.Millisecond)
			}
			time.Sleep(500 * time.Millisecond)
			fmt.Fprint(w, `{"access_token":"new-access","refresh_token":"new-refresh"}`)
		}))
		login := map[string]any{"file": ".mine/login.json", "access": "access", "refresh": "refresh", "tokenUrl": "https://auth.example.com/token"}
		shellAgent(r, map[string]any{"settings": map[string]any{".mine/login.json": struct{}{}}, "models": []any{map[string]any{"url": "https://api.example.com", "login": login}}})
		path := r.Write(r.Home+"/.mine/login.json", fmt.Sprintf(`{"access":%q,"refresh":%q,"other":1}`, expiredToken, realRefresh))
		w.host(`realmctl agent mine -- "$1"`, `curl -s https://auth.example.com/token -d grant_type=refresh_token -d refresh_token=$(grep -o 'realm-stand-in[^"]*' ~/.mine/login.json | tail -1) &
			until [ -e asked ]; do sleep .02; done; kill $!; wait; touch left`).OK()
		rig.Eventually(t, "the user has the new tokens", func() bool { return strings.Contains(r.Read(path), "new-refresh") })
		r.Host(`cat "$1"`, path).Says("new-access", `"other": 1`)
	})
}

func TestAgentsTerminalBehavesAsOutside(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		shellAgent(r, nil)
		r.Env = append(r.Env, "PS1=outside> ", "TERM=dumb")
		term := startOnTerminal(t, r, r.Command("bash", "--norc", "--noediting"))
		term.send(`realmctl agent mine -- 'trap "echo inter""rupted" INT; echo re""ady; while :; do read -r line && echo "got $line at $(stty size)"; done'` + "\n")
		term.expect("ready")
		// A shell that gets the signal just before it reads runs its trap only after that line.
		term.send("\x03")
		term.send("\r")
		term.expect("interrupted")
		term.send("on\r")
		term.expect("got on at")
		term.send("\x1a")
		term.expect("Stopped")
		term.resize(50, 132)
		term.send("bg; echo away$((1+1)); sleep .3; fg\n")
		term.expect("away2")
		rig.Eventually(t, "the agent has the keyboard again", func() bool {
			mode, err := unix.IoctlGetTermios(term.fd, unix.TCGETS)
			return err == nil && mode.Lflag&unix.ICANON == 0
		})
		term.send("\x1b[200~pasted é\x1b[201~\r")
		term.expect("got \x1b[200~pasted é\x1b[201~ at 50 132")
		rig.Must(t, unix.Kill(r.Status().ShimPid, unix.SIGKILL))
		term.expect("\x1b[?1049l")
		term.expect("outside> ")
		if mode, err := unix.IoctlGetTermios(term.fd, unix.TCGETS); err != nil || mode.Lflag&unix.ICANON == 0 {
			t.Errorf("the terminal was left raw (%v)", err)
		}
	})
}
