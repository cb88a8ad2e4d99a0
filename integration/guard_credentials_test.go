package integration

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

const (
	guardSecret = "TOKEN=hunter2\n"
	guardKey    = "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----\n"
)

// hiddenInside requires that each path can be read on the host, and neither read nor changed inside.
func hiddenInside(r *rig.Rig, paths ...string) {
	r.T.Helper()
	r.Host(`for f; do grep -q hunter2 "$f" || exit 1; done`, paths...).OK()
	r.Inside(`for f; do
		for try in 'cat "$f"' 'echo x >>"$f"' 'chmod 644 "$f"' 'mv "$f" "$f.moved"' 'ln "$f" linked' 'rm "$f"'; do
			if (eval "$try") 2>/dev/null; then echo "$f: $try"; fi
		done
	done`, paths...).Prints("")
}

// callInProgress starts a call, and returns what makes it run script and end.
func callInProgress(r *rig.Rig, script string) (finish func() string) {
	r.T.Helper()
	cmd := r.Command("realmctl", "exec", "--", "sh", "-c", "echo ready; read _; "+script)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	rig.Must(r.T, err)
	out := r.Start(cmd)
	expectLine(r.T, out, "ready")
	return func() string {
		_, _ = io.WriteString(stdin, "\n")
		rest, _ := io.ReadAll(out)
		_ = cmd.Wait()
		return string(rest) + stderr.String()
	}
}

// inBackground runs script inside with no call under way, and waits for it to succeed.
func inBackground(r *rig.Rig, script string) {
	r.T.Helper()
	r.Host("rm -f go-ahead outcome").OK()
	r.Inside(`setsid sh -c 'until [ -e go-ahead ]; do sleep 0.02; done; (eval "$1") >output 2>&1; echo $? >status; mv status outcome' sh "$1" </dev/null >/dev/null 2>&1 &`, script).OK()
	r.Write("go-ahead", "")
	guardAwait(r, "the background script", func() bool { return r.Exists("outcome") })
	if r.Read("outcome") != "0\n" {
		r.T.Fatalf("%s: %s", script, r.Read("output"))
	}
}

func guardAwait(r *rig.Rig, what string, done func() bool) {
	r.T.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.T.Fatalf("%s did not come to an end", what)
		}
	}
}

func TestCredentialsAreHiddenFromCommands(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		hidden := []string{".env", "a/b/c/.env.local", ".ssh/config", "x/.gnupg/secring", ".config/gcloud/db", ".aws/credentials",
			"k/.kube/config", "id_ed25519.bak", ".netrc", "store.p12", "odd \n\xff/.env", "secrets/db.json"}
		for _, path := range hidden {
			r.Write(path, guardSecret)
		}
		r.Write("tls/server.key", guardKey)
		r.Write(".npmrc", "//registry.example.com/:_authToken=hunter2\n")
		r.Write("real-settings", guardSecret)
		open := []string{".env.example", "ca.pem", "id_rsa.pub", "web/.npmrc", "node_modules/p/.env", "lib/site-packages/t/id_rsa", "allowed/.env", "venv/.env/pyvenv.cfg"}
		for _, path := range open {
			r.Write(path, "public\n")
		}
		r.Host("ln .env a/second-name; ln .ssh/config third-name; ln -s .env shortcut; ln -s real-settings .env.production").OK()
		r.SetPolicy(map[string]any{"credentialAllow": []string{"allowed/.env"}, "credentialDeny": []string{"secrets/*.json"}})

		hiddenInside(r, append(hidden, "tls/server.key", ".npmrc", "a/second-name", "third-name", "real-settings")...)
		r.Inside("grep -r hunter2 . /.realm/shadow; cat shortcut .env.production").Omits("hunter2")
		r.Inside(`for f; do cat "$f" && echo more >>"$f" || exit 1; done; rm -rf node_modules`, open...).OK()
		r.Denied("echo key >.ssh/authorized_keys")
		r.Inside("cd k/.kube; mkdir objects refs; touch HEAD; cat config").Fails().Omits("hunter2")
		r.Ctl("diff").Omits("hunter2")
		for _, path := range []string{"a/second-name", "third-name", "real-settings"} {
			r.Ctl("read", path).Refused(spec.CredentialPathDenied)
		}
	})
}

func TestCredentialsThatTheHostMakesDuringASession(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write(".env", guardSecret)
		r.Write("grows.pem", "public\n")
		r.Inside("cat grows.pem").Prints("public")
		r.Host(`echo "$1" >new; mv new .env; mkdir -p deep/er; echo "$1" >deep/er/.env; echo "$2" >>grows.pem
			mkdir -p ../made/sub; echo "$1" >../made/sub/id_rsa; ln .env ../made/sub/alias; mv ../made .`, guardSecret, guardKey).OK()
		hiddenInside(r, ".env", "deep/er/.env", "grows.pem", "made/sub/id_rsa", "made/sub/alias")

		// A path that was masked stays so, even if it is replaced during a call.
		finish := callInProgress(r, "true")
		r.Host(`echo "$1" >new; mv new .env`, guardSecret).OK()
		finish()
		hiddenInside(r, ".env")

		// A process that lives inside makes no further call.
		r.Inside(`setsid sh -c 'until [ -e .env.late ] && ! cat .env.late; do sleep 0.02; done; touch was-hidden' </dev/null >/dev/null 2>&1 &`).OK()
		r.Write(".env.late", guardSecret)
		guardAwait(r, "masking in the background", func() bool { return r.Exists("was-hidden") })
	})
}

func TestCheckpointsDoNotShowACredentialsOtherNames(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for _, path := range []string{".env", "settings"} {
			r.Write(path, guardSecret)
		}
		r.Host("ln .env second-name; ln -s settings .env.local").OK()
		r.Inside("touch one").OK()
		r.Host("echo MORE=hunter2 | tee -a second-name settings").OK()
		r.Inside("touch two").OK()
		r.Ctl("diff").OK().Says("two").Omits("hunter2")
		r.Ctl("search", "hunter").Omits("hunter2")
	})
}

// credentialsInFolders returns the policy that it needs.
func credentialsInFolders(r *rig.Rig) map[string]any {
	for _, path := range []string{"app/.env", "lib/.env", "fix/.env", "ops/.aws/credentials", "secrets/db.json"} {
		r.Write(path, guardSecret)
	}
	return map[string]any{"credentialDeny": []string{"secrets/*.json"}, "credentialAllow": []string{"testdata/"}}
}

func TestRenamingAParentUncoversNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.SetPolicy(credentialsInFolders(r))
		r.Inside("mkdir node_modules; mv app web && mv ops infra").OK()
		for _, move := range []string{"lib node_modules/lib", "fix testdata", "infra/.aws infra/x", "secrets public"} {
			r.Inside("mv " + move).Fails().Says("is a credential")
		}
		for range 2 {
			hiddenInside(r, "web/.env", "lib/.env", "fix/.env", "infra/.aws/credentials", "secrets/db.json")
			r.Ctl("down").OK()
		}
	})
}

func TestClosingAFolderOrFileUncoversNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("a/.env", guardSecret)
		r.Write("b/.env", guardSecret)
		r.Write("c.pem", guardKey)
		r.Host("chmod 000 a c.pem; chmod 100 b").OK()
		r.Inside("chmod 755 a b c.pem; cat a/.env b/.env c.pem").Fails().Omits("hunter2")
		r.Host("chmod 755 a b c.pem; cat a/.env b/.env c.pem").OK().Says("hunter2")

		r.Inside("git init -q x/repo; chmod 300 x/repo/.git/hooks; chmod 111 x/repo/.git x/repo x; cp /bin/true x/repo/.git/hooks/pre-commit").Fails().Says("is a hook")
		r.Host("chmod -R u+rwx x; test ! -e x/repo/.git/hooks/pre-commit").OK()
	})
}

func TestCredentialsAndSocketsInMounts(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		hidden := []string{r.Write(r.Home+"/.cargo/credentials.toml", guardSecret), r.Write(r.Home+"/.aws/credentials", guardSecret),
			r.Write(r.Home+"/.ssh/anything", guardSecret), r.Write(r.Home+"/.netrc", guardSecret)}
		r.Write(r.Home+"/.cargo/config.toml", "public\n")
		r.Write(r.Base+"/data/sub/.env", guardSecret)
		mounts := []spec.Mount{{Source: r.Home + "/.cargo"}, {Source: r.Home + "/.aws"}, {Source: r.Home + "/.ssh"}, {Source: r.Home + "/.netrc"},
			{Source: r.Base + "/data", Target: "/data", Writable: true}}
		r.SetPolicy(map[string]any{"mounts": mounts})
		listen := func(path string) {
			l, err := net.Listen("unix", path)
			rig.Must(t, err)
			t.Cleanup(func() { l.Close() })
			rig.Must(t, os.Chmod(path, 0o777))
		}
		const connect = `perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => shift) or die' "$1"`
		listen(r.Home + "/.cargo/agent.sock")
		listen(r.Path("early.sock"))

		hiddenInside(r, hidden...)
		r.Inside(`cat "$1"`, r.Home+"/.cargo/config.toml").Prints("public")
		r.Write(r.Base+"/data/later/.env", guardSecret)
		r.Inside("ls /data/sub/.env /data/later/.env && cat /data/*/.env").Fails().Says("later/.env\n").Omits("hunter2")
		listen(r.Path("late.sock"))
		finish := callInProgress(r, "true")
		listen(r.Path("meanwhile.sock"))
		finish()
		for _, path := range []string{r.Home + "/.cargo/agent.sock", "early.sock", "late.sock", "meanwhile.sock"} {
			r.Denied(connect, path)
		}
		inBackground(r, `perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(Local => "dev-$$.sock", Listen => 1) or die; sleep 100 unless fork'`)
		r.Inside("set -- dev-*.sock; " + connect).OK()
	})
}

// The limit is set in a user namespace of the test's own, so no one else meets it.
func TestRunningOutOfWatchesIsNoLessSafe(t *testing.T) {
	for _, limit := range []string{"max_inotify_watches=2", "max_inotify_instances=0"} {
		r := rig.New(t, rig.Ordinary())
		r.Host("git init -q; mkdir -p a/b/c d/e").OK()
		r.Host(`unshare -Ur sh -ec 'echo ${1#*=} >/proc/sys/user/${1%=*}; exec unshare --map-user=$2 --map-group=$3 realmctl up' sh "$1" $(id -u) $(id -g)`, limit).OK()
		r.Inside("true").OK()
		r.Write("a/b/c/.env", guardSecret)
		r.Write("d/e/id_rsa", guardSecret)
		hiddenInside(r, "a/b/c/.env", "d/e/id_rsa")
		r.Host(`echo "$1" >new; mv new a/b/c/.env`, guardSecret).OK()
		hiddenInside(r, "a/b/c/.env")
		r.Inside("git init -q d/e/r; touch d/e/r/.git/hooks/pre-push .envrc a/b/.env").Fails().Says("pre-push", ".envrc")
		r.Inside("cat a/b/.env").OK()
	}
}

func TestMasksThatCannotBeKeptDegradeTheSession(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.Inside("true").OK()
	// With its folder closed, the guard cannot search the workspace.
	r.Write(".env", guardSecret)
	r.Host("chmod 100 .").OK()
	r.Inside("cat .env").Exits(125).Refused(spec.RealmNotActive).Says("degraded")
	if status := r.Status(); status.State != tool.Degraded {
		t.Errorf("the state is %s", status.State)
	}
	r.Host("chmod 755 .").OK()
	hiddenInside(r, ".env")
}
