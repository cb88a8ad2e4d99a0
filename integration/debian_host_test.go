//go:build !unprivileged

package integration

import (
	"strconv"
	"testing"

	"realm/integration/internal/rig"
)

// WSL and most containers have mounts below /usr, over which no overlay can be laid.
func TestPackagesOnAHostWithMountsBelowUsr(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		a := newAptRepo(r)
		a.publishScript("realm-tool", "", shipped("./usr/realm-top/file", "top\n"), shipped("./usr/src/added", "added\n"), shipped("./usr/src/closed/added", ""))
		a.publishScript("realm-later", "")
		r.Ctl("packages", "add", "realm-tool").OK()
		cmd := r.Command("unshare", "--mount", "--propagation=private", "sh", "-ec", `
			mount -t tmpfs -o mode=755 scratch /usr/src; echo own >/usr/src/own; mkdir -m 700 /usr/src/closed; echo private >/usr/src/closed/file
			as="setpriv --reuid=$0 --regid=$0 --clear-groups"
			$as realmctl exec -- sh -c 'realm-tool; cat /usr/realm-top/file /usr/src/own /usr/src/added; ! cat /usr/src/closed/file && ! touch /usr/x'
			$as realmctl packages add realm-later >&2
			$as realmctl exec -- sh -c 'realm-later; cat /usr/src/own'`, strconv.Itoa(r.UID))
		cmd.SysProcAttr.Credential = nil
		r.Run(cmd).Prints("realm-tool\ntop\nown\nadded\nrealm-later\nown")
	})
}
