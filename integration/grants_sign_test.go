package integration

import (
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

const commitNothing = "git commit -q --allow-empty -m work"

// withGPGKey gives the user a key for their git email, and ends the agent that holds it.
func withGPGKey(r *rig.Rig) {
	r.T.Helper()
	r.T.Cleanup(func() { r.Host("gpgconf --kill gpg-agent") })
	r.Host(`gpg -q --batch --passphrase '' --quick-generate-key 'Test <test@example.com>' ed25519 sign never`).OK()
}

func TestGrantsSignCommitsAndNothingElse(t *testing.T) {
	for name, setUp := range map[string]func(*rig.Rig){
		"gpg": withGPGKey,
		"ssh": func(r *rig.Rig) {
			r.Write(r.Home+"/signers", "test@example.com "+withSSHAgent(r)+"\n")
			r.Host(`git config --global gpg.format ssh; git config --global user.signingKey '~/.ssh/key.pub'; git config --global gpg.ssh.allowedSignersFile ~/signers`).OK()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.Each(t, func(_ *testing.T, r *rig.Rig) {
				withAccount(r, "tester")
				setUp(r)
				r.Host("git init -qb main && git config --global commit.gpgSign true").OK()
				verdicts := func(want string) {
					r.T.Helper()
					r.Host(`git log --format=%G? | tr -d '\n'`).Prints(want)
				}
				agent := newResidentShell(r)
				r.Inside("git status").OK().Omits("notice")
				r.Inside(commitNothing).OK().Says("notice", "not signed", "realmctl allow --sign")
				agent.fails(commitNothing+" -S", "realmctl allow --sign")
				verdicts("N")

				r.Ctl("allow", "--sign").OK().Says("signing commits (the " + strings.ToUpper(name) + " key")
				agent.works(commitNothing + " --amend")
				r.Inside("git switch -qc side && " + commitNothing + " && git switch -q main && git merge -q --no-ff --no-edit side").OK().Omits("notice")
				verdicts("GGG")
				r.Ctl("audit", "--json").Says(`"via":"sign"`)

				// When ssh-keygen fails, older gits go on to make the tag unsigned.
				r.Inside("git tag -sm release inside").Says("signs commits and nothing else")
				r.Host("git tag -sm release outside && git verify-tag outside && ! git verify-tag inside").OK()
				if name == "gpg" {
					r.Denied(`echo letter | "$(git config gpg.program || echo gpg)" --status-fd=2 -bsau 'Test <test@example.com>'`)
					r.Denied("gpg --list-secret-keys test@example.com")
				} else {
					r.Denied(`git cat-file commit HEAD >c; "$(git config gpg.ssh.program || echo ssh-keygen)" -Y sign -n file -f ~/.ssh/key.pub c`)
					r.Denied(`echo letter >l; "$(git config gpg.ssh.program || echo ssh-keygen)" -Y sign -n git -f ~/.ssh/key.pub l`)
				}

				r.Ctl("revoke", "--sign").OK()
				agent.fails(commitNothing+" -S", "realmctl allow --sign")
				agent.works(commitNothing)
				verdicts("NGGG")
			})
		})
	}
}

func TestGrantsSignWithTheRepositorysKey(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	withAccount(r, "tester")
	r.Host("git init -q").OK()
	r.Ctl("allow", "--sign").Refused(spec.NotFound).Says("user.signingKey")
	r.Ctl("down").OK()
	key := withSSHAgent(r)
	r.Write(r.Home+"/signers", "test@example.com "+key+"\n")
	r.Host(`git config gpg.format ssh; git config user.signingKey "key::$1"; git config commit.gpgSign true; git config --global gpg.ssh.allowedSignersFile ~/signers`, key).OK()
	r.Ctl("run", "--", "sh", "-c", commitNothing).Fails().Says("realmctl allow --sign")
	r.Ctl("allow", "--save", "--sign").OK()
	r.Ctl("run", "--", "sh", "-c", commitNothing).OK()
	r.Host("git verify-commit HEAD").OK()

	// A project's tests may sign with a key of their own, which is not the user's.
	r.Inside(`set -e; cd /tmp; ssh-keygen -qt ed25519 -N '' -f own; echo "test@example.com $(cat own.pub)" >signers; git init -q scratch; cd scratch
		git config user.signingKey /tmp/own; git config gpg.ssh.allowedSignersFile /tmp/signers; ` + commitNothing + "; git verify-commit HEAD").OK()

	r.Host("ssh-add -qD").OK()
	r.Inside(commitNothing).Fails().Says("the user's key did not sign", "ssh-add")
}
