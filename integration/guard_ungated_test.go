package integration

import (
	"maps"
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

// withoutGate is SetPolicy for a session that has no write gate.
func withoutGate(r *rig.Rig, keys map[string]any) {
	r.T.Helper()
	policy := map[string]any{"writeGate": spec.GateOff}
	maps.Copy(policy, keys)
	r.SetPolicy(policy)
}

// quarantinedIDs maps each item's path in the workspace to its id.
func quarantinedIDs(r *rig.Rig) map[string]string {
	r.T.Helper()
	var list tool.QuarantineList
	r.Ctl("quarantine", "--json").OK().JSON(&list)
	ids := map[string]string{}
	for _, item := range list.Items {
		ids[strings.TrimPrefix(item.Path, r.Workspace+"/")] = item.ID
	}
	return ids
}

func TestStatusAndDoctorSayWhatIsLostWithoutTheGate(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"writeGate": spec.GateRequired})
		r.Ctl("up").OK()
		if gate := r.Status().WriteGate; !gate.Active || gate.Reason != "" {
			t.Errorf("the gate is %+v", gate)
		}
		r.Ctl("down").OK()
		withoutGate(r, nil)
		r.Ctl("up").OK()
		if gate := r.Status().WriteGate; gate.Active || !strings.Contains(gate.Reason, `"off"`) {
			t.Errorf("the gate is %+v", gate)
		}
		for _, verb := range []string{"status", "doctor"} {
			r.Ctl(verb).Says(`"writeGate": "off"`, "quarantined", "git's config is frozen")
		}
	})
}

// holdListener runs its arguments below a seccomp listener, as some container
// hosts do. A process tree can have only one.
const holdListener = `
import ctypes, os, platform, struct, subprocess, sys
libc = ctypes.CDLL(None, use_errno=True)
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
program = ctypes.create_string_buffer(struct.pack("HP", 1, ctypes.addressof(allow)))
assert os.getuid() == 0 or libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.syscall({"x86_64": 317, "aarch64": 277}[platform.machine()], 1, 8, program) >= 0
sys.exit(subprocess.call(sys.argv[1:]))`

func TestAHostThatHasItsOwnListener(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		below := func(script string) rig.Result { return r.Host(`python3 -c "$1" sh -c "$2"`, holdListener, script) }
		r.Write(".envrc", "mine\n")
		below(`realmctl up; realmctl status; realmctl doctor; realmctl exec -- sh -c 'echo >>.envrc; touch .mcp.json'; realmctl down`).
			Says("listener", "quarantined", `".mcp.json"`)
		r.Host("ls -A; cat .envrc").Prints(".envrc\nmine")
		r.SetPolicy(map[string]any{"writeGate": spec.GateRequired})
		below("realmctl exec -- touch ran").Refused(spec.SandboxStartFailed).Says("requires the write gate", "listener")
		r.Host("test ! -e ran").OK()
	})
}

func TestQuarantineListsAndRestores(t *testing.T) {
	for _, otherDisk := range []bool{false, true} {
		t.Run(map[bool]string{false: "same disk", true: "other disk"}[otherDisk], func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				if otherDisk {
					state := r.Host("mktemp -d -p /dev/shm").OK().Text()
					r.Env = append(r.Env, "XDG_STATE_HOME="+state)
					t.Cleanup(func() { r.Ctl("down"); _ = os.RemoveAll(state); r.Env = r.Env[:len(r.Env)-1] })
				}
				withoutGate(r, nil)
				r.Ctl("quarantine").Prints("nothing is in quarantine")
				r.Inside(`mkdir -p v/sub; echo task >v/sub/run; chmod +x v/sub/run; ln -s run v/sub/link; mv v .vscode; echo a >.envrc`).
					OK().Says(`".vscode" is one that the host runs`, "rule: .vscode", "moved to quarantine", "realmctl quarantine restore")
				r.Host("ls -A").Prints("")
				r.Ctl("audit").OK().Says(".envrc")
				r.Ctl("down").OK()
				r.Ctl("quarantine", "list").OK().Says(".vscode", ".envrc")
				ids := quarantinedIDs(r)

				r.Ctl("quarantine", "restore", ids[".vscode"]).OK()
				r.Host("test -x .vscode/sub/run -a -O .vscode/sub/run && cat .vscode/sub/link").Prints("task")
				protectedInside(r, ".vscode/sub/run")
				r.Write(".envrc", "the user's\n")
				r.Ctl("quarantine", "restore", ids[".envrc"]).Refused(spec.LockConflict)
				for _, id := range []string{ids[".vscode"], "../..", ""} {
					r.Ctl("quarantine", "restore", id).Refused(spec.NotFound)
				}
				if left := quarantinedIDs(r); len(left) != 1 || r.Read(".envrc") != "the user's\n" {
					t.Errorf("the quarantine holds %v", left)
				}
			})
		})
	}
}

func TestWithoutTheGateWhatExistsIsMasked(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		policy, paths := protectedWorkspace(r)
		withoutGate(r, policy)
		r.Host("bin/realmctl up").OK()
		protectedInside(r, append(paths, ".git/config", ".git/modules/sub/config", "vendor/nested/.git/config", "store/config", "sub/.git", "tree/.git")...)
		r.Inside(`for d in .git .git/hooks .git/modules .vscode .claude .envrc .husky scripts deploy vendor sub bin; do mv $d $d.x 2>/dev/null && echo $d; done; true`).Prints("")
		r.Inside("echo more >>.claude/notes.md; touch deploy/other scripts/other").OK().Omits("notice")
		r.Denied("touch .git/hooks/post-commit")

		// What cannot have a mask, since it is not there, is caught afterwards.
		r.Inside("mkdir -p vendor/nested/later/hooks; touch .claude/hooks.json deploy/new.sh; echo ../store >.git/commondir").OK()
		ids := quarantinedIDs(r)
		for _, path := range []string{"vendor/nested/later/hooks", ".claude/hooks.json", "deploy/new.sh", ".git/commondir"} {
			if r.Exists(path) || ids[path] == "" {
				t.Errorf("%s is not in quarantine: %v", path, ids)
			}
		}
	})
}

func TestWithoutTheGateGitsConfigIsFrozen(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		withoutGate(r, nil)
		guardedCheckout(r)
		r.Inside("git remote add other /tmp/r").Fails()
		r.Inside("git checkout -q theirs && git commit -q --allow-empty -m mine && git push -q").OK().Omits("error")
		finish := callInProgress(r, "true")
		r.Host("git config alias.one status").OK()
		if said := finish(); said != "" {
			t.Errorf("the call said %q", said)
		}
		protectedInside(r, ".git/config")
		r.Inside("git config alias.one").Prints("status")
	})
}

func TestWithoutTheGateOneRuleDecidesWhoseANewPathIs(t *testing.T) {
	const server = `sh -c 'echo serving; until [ -e stop ]; do sleep .05; done; rm stop'`
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		withoutGate(r, nil)
		for _, c := range []struct {
			script, path string
			stays        bool
		}{
			{"realmctl exec -- " + server, ".envrc", false},
			{"realmctl exec -- " + server + " </dev/null", ".mcp.json", false},
			{"realmctl exec --background -- " + server, "mise.toml", true},
			{"set -m; realmctl exec -- " + server + " & wait", ".tool-versions", true},
		} {
			term := startOnTerminal(t, r, r.Command("bash", "-c", c.script+"; echo ended"))
			term.expect("serving")
			r.Host(`echo x >"$1"`, c.path).OK()
			r.Write("stop", "")
			term.expect("ended")
			if r.Exists(c.path) != c.stays || (quarantinedIDs(r)[c.path] == "") != c.stays {
				t.Errorf("%s: %s stays: %v", c.script, c.path, !c.stays)
			}
		}
		r.Write(".vscode/settings.json", "{}\n")
		r.Host("git init -q mine; touch mine/.git/hooks/pre-commit; git init -q plain").OK()
		r.Inside("true").OK().Says(`".vscode" cannot be blamed on a command`, `"mine/.git/hooks/pre-commit"`).Omits("plain")
		protectedInside(r, "mise.toml", ".vscode/settings.json", "mine/.git/hooks/pre-commit")
		r.Inside("echo TOKEN=hunter2 >.env").OK()
		hiddenInside(r, ".env")
	})
}

func TestWithoutTheGateANewRepositoryIsLeftHarmless(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		withoutGate(r, nil)
		plantInRepositories(r, "quarantine")
		r.Inside("git init -q x/repo; chmod 111 x/repo; chmod 100 x; cp run x/repo/.git/hooks/pre-commit; chmod 0 x").Says("quarantine")
		r.Host("chmod -R u+rwx x; test ! -e x/repo/.git/hooks/pre-commit").OK()

		// The harmless settings stay, and the user can have the others back.
		r.Inside("git init -q kept; cd kept; git remote add origin https://example.com/r; git config alias.st !status").OK().Says("alias.st")
		r.Inside("git -C kept remote get-url origin; git -C kept config alias.st || true").Prints("https://example.com/r")
		r.Ctl("quarantine", "restore", quarantinedIDs(r)["kept/.git/config"]).OK()
		r.Inside("touch f; git -C kept config alias.st").Prints("!status")
		protectedInside(r, "kept/.git/config")
	})
}

func TestWithoutTheGateRenamingAParentUncoversNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		withoutGate(r, credentialsInFolders(r))
		r.Inside("mkdir node_modules; mv app web && mv lib node_modules/ && mv fix testdata").OK()
		r.Inside("mv ops/.aws ops/x || mv secrets public").Fails()
		// A pinned folder is no boundary for what moves in and out of it.
		r.Inside("touch f; ln f secrets/linked && perl -e 'rename(q(f), q(ops/.aws/f)) or die'").OK()
		// What is remembered serves a session with the gate too.
		for range 2 {
			hiddenInside(r, "web/.env", "node_modules/lib/.env", "testdata/.env", "ops/.aws/credentials", "secrets/db.json")
			r.Ctl("down").OK()
			r.SetPolicy(map[string]any{"credentialDeny": []string{"secrets/*.json"}, "credentialAllow": []string{"testdata/"}})
		}
		memory := r.Host(`ls "$1"/quarantine/*.moved-1`, r.State).OK().Text()
		r.Host(`mv "$1" kept; mkdir "$1"`, memory).OK()
		r.Inside("cat testdata/.env").Refused(spec.StateUnusable).Says(memory).Omits("hunter2")
		r.Host(`rmdir "$1"; mv kept "$1"`, memory).OK()
		r.Ctl("down").OK()
		hiddenInside(r, "testdata/.env")
	})
}
