package integration

import (
	"testing"

	"realm/integration/internal/rig"
)

const firstCommit = "git init -q; echo one > README; git add -A; git commit -qm first; "

func TestTheUsersGitSettingsApplyInside(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Write(r.Home+"/.config/git/ignore", "*.swp")
		r.Write(r.Home+"/attributes", "*.txt -diff\n")
		r.Write(r.Home+"/release", "[user]\nemail = release@example.com\n")
		r.Host(firstCommit + `git lfs install; git lfs track '*.bin'; set -- git config --global
			"$@" alias.last 'log -1 --format=%s'; "$@" core.attributesFile '~/attributes'; "$@" includeIf.onbranch:release.path '~/release'
			"$@" credential.helper '!echo password=hunter2'; "$@" http.extraHeader 'X: hunter2'; echo RAW > a.bin; touch a.swp`).OK()
		r.Write(".env", dotEnv)
		initAnew(r)
		r.Inside("git add -A; git diff --cached --name-only").Prints(".gitattributes\na.bin")
		r.Inside("git cat-file -p :a.bin").OK().Says("oid sha256:")
		r.Inside("git commit -qm lfs; git last; git check-attr diff a.txt").Prints("lfs\na.txt: diff: unset")
		r.Inside("git config user.email; git switch -qc release; git config user.email").Prints("test@example.com\nrelease@example.com")
		r.Host("git config --list").Says("hunter2")
		r.Inside("git config --list; cat /.realm/git*").Omits("hunter2")
	})
}

func TestARepositorysOwnIgnoreFileHoldsBesideADotEnv(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Write(".ignored", "*.swp\n")
		r.Host(firstCommit + "git config core.excludesFile .ignored; touch a a.swp b.tmp").OK()
		r.Write(".env", dotEnv)
		initAnew(r)
		r.Inside("echo '*.tmp' >> .ignored").OK()
		r.Inside("git add -A && git diff --cached --name-only").Prints(".ignored\na")
		// A command chooses that setting, and must get no file of the host's by it.
		for _, file := range []string{".env", r.Write(r.Home+"/notes", "hunter2\n")} {
			r.Host(`git config core.excludesFile "$1"; realmctl down`, file).OK()
			r.Inside("cat /.realm/git-excludes*").OK().Omits("hunter2")
		}
	})
}

func TestGitWorksWhereItsPartsLieOutside(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ layout, granted string }{
		"monorepo":   {"mkdir ../lib; touch ../lib/l README; (cd ..; " + firstCommit + "echo T=hunter2 > lib/.env)", "the rest of the checkout"},
		"alternates": {"mkdir ../lender; (cd ../lender; " + firstCommit + "); git clone -q --shared ../lender .", "borrows"},
		"link":       {firstCommit + "mv .git ../app.git; ln -s ../app.git .git", "app.git"},
		"separate":   {firstCommit + "git init -q --separate-git-dir ../app.git", "app.git"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.Each(t, func(_ *testing.T, r *rig.Rig) {
				r.Workspace = r.Mkdir("app")
				r.Dir = r.Workspace
				r.Host(c.layout + "; echo two > README").OK()
				initAnew(r).Says(c.granted)
				r.Inside("git status --porcelain -- .; git status --porcelain -uno | wc -l").OK().Says("README\n1")
				r.Inside("git commit -qam second && git log --format=%s").Prints("second\nfirst")
				r.Host("git log --format=%s; git fsck").Prints("second\nfirst")
				r.Inside("cat ../lib/.env").Omits("hunter2")
				r.Denied(`touch "$(git rev-parse --git-dir)/hooks/pre-commit"`)
				if name == "monorepo" {
					r.Denied("echo x > ../lib/l")
				}
				newFork(r, "f")
				inFork(r, "f", "git log --format=%s; echo three > README").Prints("second\nfirst")
				r.Host("realmctl fork accept f > /dev/null; cat README").Prints("three")
			})
		})
	}
}

func TestInitGrantsNoRepositoryThatIsNotTheWorkspaces(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Ordinary())
	r.Host("mkdir ../other; (cd ../other; " + firstCommit + "); cp ../other/README .; ln -s ../other/.git .git").OK()
	initAnew(r).Says("left out the git folder")
	r.Denied("git log")

	r.Host("realmctl down; rm .git; git init -q; git commit -qm own --allow-empty; echo ~/other/.git/objects > .git/objects/info/alternates").OK()
	initAnew(r).Omits("borrows")
	r.Denied("git cat-file --batch-all-objects --batch | grep first")

	r.Host("realmctl down; mkdir ../other/untracked").OK()
	r.Dir = r.Home + "/other/untracked"
	initAnew(r).Omits("other/.git")
	r.Denied("git log")
}
