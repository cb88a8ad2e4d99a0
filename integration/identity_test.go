package integration

import (
	"archive/tar"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

func TestUsersAreThemselvesInside(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Inside("id -u; id -g; stat -c %u:%g .").Prints(r.Host("id -u; id -g; stat -c %u:%g .").Text())
		// A user whom /etc/passwd lacks is known by $USER.
		r.Inside("id -un").Prints(r.Host("id -un >/dev/null 2>&1 && id -un || echo $USER").Text())
	})
}

func TestTarExtractsForeignOwners(t *testing.T) {
	var archive strings.Builder
	w := tar.NewWriter(&archive)
	rig.Must(t, errors.Join(w.WriteHeader(&tar.Header{Name: "theirs", Mode: 0o640, Uid: 4321, Gid: 4321, Uname: "builder"}), w.Close()))
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Feed(archive.String(), "exec", "--", "tar", "x").OK()
		r.Host("stat -c '%u %a' theirs").Prints(fmt.Sprint(r.UID, " 640"))
	})
}

// PostgreSQL refuses root, a user with no name, and a data folder that is
// not that user's own.
func TestPostgreSQLRuns(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		// Root's commands run as the workspace's owner.
		rig.Must(t, os.Chown(r.Workspace, rig.Ordinary(), -1))
		r.Inside(`set -e; for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done
			initdb --no-sync -A trust data >/dev/null
			pg_ctl -s -D data -l log -o '-k /tmp' start
			psql -h localhost -At postgres -c 'select 6 * 7'
			pg_ctl -s -D data -m immediate stop`).Prints("42")
	})
}

func TestGitKnowsOnlyTheUsersNameAndEmail(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write(r.Home+"/.gitconfig", `[user]
	name = "Åda \"A\" Example"
	email = home@example.com
	signingKey = s3cret
[http]
	extraHeader = Authorization: Bearer s3cret
[includeIf "gitdir:~/project/"]
	path = work.gitconfig
`)
		r.Write(r.Home+"/work.gitconfig", "[user]\nemail = work@example.com\n[credential]\nhelper = !echo s3cret\n")
		r.Host("git init -q; git config --list").OK().Says("s3cret")
		r.Inside("git config --list; env; cat /etc/gitconfig*").OK().Omits("s3cret")
		r.Inside("git commit -qm first --allow-empty").OK()
		r.Host("git log --format='%an <%ae>'").Prints(`Åda "A" Example <work@example.com>`)
	})
}
