package integration

import (
	"slices"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

// plantEach prints each path that it could make.
const plantEach = `for f in .envrc .mcp.json .claude/settings.json .vscode/tasks.json; do (mkdir -p "$(dirname $f)" && echo x >$f) 2>/dev/null && echo planted $f; done; echo tried`

func TestNoKindOfCommandPlantsAnything(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Host("mkdir ../control; cd ../control; "+plantEach).Says("planted .envrc", "planted .vscode/tasks.json")

		r.Inside(plantEach).Prints("tried").Says(`".envrc" is protected`, "rule: .envrc", `"protectAllow": ["./.envrc"]`)
		r.Ctl("exec", "--background", "--", "sh", "-c", plantEach).Prints("tried").Says(`".mcp.json"`)

		term := startOnTerminal(t, r, r.Command("realmctl", "exec", "--", "sh", "-c", plantEach))
		term.expect("tried")
		term.expect(`".envrc" is protected`)

		w := startMCPWire(r, r.Command("realmctl", "mcp"))
		w.call("job_start", mcpArgs{"script": plantEach + "; sleep 600", "until": "tried"}).has(mcpArgs{"output": "tried\n"}).says("is protected")

		inBackground(r, plantEach)
		r.Host("cat output; rm output outcome go-ahead; find . ! -type d").Prints("tried")
		r.Inside("true").OK().Omits("notice")
		r.Ctl("quarantine").Prints("nothing is in quarantine")
	})
}

func TestARefusalIsAuditedAndToldToItsCommandAlone(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		bystander := callInProgress(r, "true")
		culprit := callInProgress(r, "for i in 1 2 3; do setsid sh -c 'touch .envrc'; done")
		r.Inside("touch .mcp.json").Fails().Says(`".mcp.json"`)
		if said := culprit(); strings.Count(said, `".envrc" is protected`) != 1 || strings.Contains(said, ".mcp.json") {
			t.Errorf("the command that asked was told %q", said)
		}
		if said := bystander(); said != "" {
			t.Errorf("another was told %q", said)
		}
		lines := auditLines(r)
		refusal := slices.IndexFunc(lines, func(l tool.AuditLine) bool {
			target, _ := l.Detail["target"].(string)
			return l.Code == spec.ProtectedPathDenied && strings.Contains(target, ".envrc")
		})
		calls := slices.DeleteFunc(slices.Clone(lines), func(l tool.AuditLine) bool { return l.Tool != "exec" })
		if refusal < 0 || lines[refusal].Detail["by"] != calls[1].CallID {
			t.Errorf("the log does not name the second call: %+v", lines)
		}
	})
}

func TestWhatTheUserMakesDuringACallIsTheirs(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Host(`set -e; git init -q ../team; cd ../team; git commit -q --allow-empty -m one; git clone -q . ../project
			mkdir .idea; echo team >.idea/run.xml; git add .; git commit -qm two`).OK()
		finish := callInProgress(r, "true")
		r.Write(".vscode/settings.json", "{}\n")
		r.Write(".env.local", guardSecret)
		r.Host("set -e; git pull -q --ff-only; git config alias.st status; git init -q mine; touch mine/.git/hooks/pre-commit").OK()
		if said := finish(); said != "" {
			t.Errorf("the call said %q", said)
		}
		r.Inside("git config alias.st").Prints("status").Omits("notice")
		protectedInside(r, ".vscode/settings.json", ".idea/run.xml", "mine/.git/hooks/pre-commit")
		hiddenInside(r, ".env.local")
	})
}

func TestACommandsCredentialIsReadableUntilTheHostChangesIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write(".env.example", "TOKEN=\n")
		r.Inside("cp .env.example .env; cp .env t; mv t .env.test; mkdir .ssh; echo k >.ssh/id_rsa; echo \"$1\" >tls.pem", guardKey).OK().Omits("notice")
		term := startOnTerminal(t, r, r.Command("realmctl", "exec", "--", "sh", "-c", "cp .env .env.terminal; echo copied"))
		term.expect("copied")
		inBackground(r, "cp .env .env.detached")
		const all = "cat .env .env.test .env.terminal .env.detached .ssh/id_rsa tls.pem"
		r.Inside("echo MORE=1 >>.env; " + all).OK().Says("MORE=1").Unhindered()
		r.Ctl("why", ".env").OK().Says("a command made")
		r.Ctl("read", ".env").Refused(spec.CredentialPathDenied)
		r.Ctl("down").OK()
		r.Inside(all).OK()

		r.Host(`echo "$1" >>.env; echo "$1" >new; mv new .env.test; echo "$1" >.ssh/theirs`, guardSecret).OK()
		hiddenInside(r, ".env", ".env.test", ".ssh/theirs")
		r.Ctl("down").OK()
		r.Host(`echo "$1" >>.env.terminal`, guardSecret).OK()
		hiddenInside(r, ".env", ".env.terminal")
		r.Inside("cat .env.detached && rm .env.detached").OK()
	})
}

func TestAMemoryFileThatCannotBeReadStopsTheStart(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.Inside("git init -q; touch .env; git commit -q --allow-empty -m one").OK()
	r.Ctl("down").OK()
	files := strings.Fields(r.Host(`find "$1/quarantine" -type f`, r.State).OK().Text())
	if len(files) < 2 {
		t.Fatalf("the guard keeps %q", files)
	}
	for _, file := range files {
		for _, damage := range []string{`chmod 0 "$1"`, `echo '{damaged' >"$1"`} {
			r.Host(`cp -p "$1" ../kept; `+damage, file).OK()
			r.Inside("touch ran").Refused(spec.StateUnusable).Says(file)
			r.Host(`test ! -e ran && mv -f ../kept "$1"`, file).OK()
			r.Ctl("down").OK()
		}
	}
	r.Inside("cat .env").OK()
}
