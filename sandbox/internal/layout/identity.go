package layout

import (
	"cmp"
	"os"
	"os/user"
	"strconv"

	"golang.org/x/sys/unix"

	"realm/spec/profile"
)

// unprivilegedID stands in for root. Debian and systemd both leave it unused,
// and it exists in a container that has only 65536 ids.
const unprivilegedID = 65533

// identify chooses who commands are: the user, or for root the workspace's
// owner. Host uid 0 reads root's files even with no capabilities, so it is
// never mapped.
func identify(workspace *unix.Stat_t) profile.Identity {
	uid, gid := uint32(os.Geteuid()), uint32(os.Getegid())
	if uid != 0 {
		return profile.Identity{HostUID: uid, HostGID: gid, UID: uid, GID: gid}
	}
	if workspace.Uid == 0 {
		return profile.Identity{HostUID: unprivilegedID, HostGID: unprivilegedID}
	}
	uid, gid = workspace.Uid, workspace.Gid
	if gid == 0 {
		gid = unprivilegedID
		if owner, err := user.LookupId(strconv.Itoa(int(uid))); err == nil {
			primary, _ := strconv.ParseUint(owner.Gid, 10, 32)
			gid = cmp.Or(uint32(primary), gid)
		}
	}
	return profile.Identity{HostUID: uid, HostGID: gid, UID: uid, GID: gid}
}

// standsInForRoot reports whether root's files need an idmapped mount.
func standsInForRoot(id profile.Identity) bool { return id.UID != id.HostUID }

// names returns the user and group names to show inside. A static binary reads
// only /etc/passwd, so a directory service's user is known by $USER.
func names(id profile.Identity) (userName, groupName string) {
	userName = "sandbox"
	if u, err := user.LookupId(strconv.Itoa(int(id.UID))); err == nil {
		userName = u.Username
	} else if int(id.UID) == os.Geteuid() {
		userName = cmp.Or(os.Getenv("USER"), userName)
	}
	if g, err := user.LookupGroupId(strconv.Itoa(int(id.GID))); err == nil {
		return userName, g.Name
	}
	return userName, userName
}
