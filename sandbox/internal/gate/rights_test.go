package gate

import (
	"encoding/binary"
	"slices"
	"testing"
)

func TestACLsTakeTheHostsIDs(t *testing.T) {
	r := rights{uids: idMap{{1000, 65533, 1}}, gids: idMap{{10, 500, 5}}}
	acl := func(user, group uint32) []byte {
		// The owner's entry has no id, and the other two name a user and a group.
		value, _ := binary.Append(nil, binary.LittleEndian, []uint32{2, 0x60001, 7, 0x40002, user, 0x40008, group})
		return value
	}
	if got, known := r.translateACL(acl(1000, 14)); !known || !slices.Equal(got, acl(65533, 504)) {
		t.Errorf("got %v, %v", got, known)
	}
	for _, unmapped := range [][]byte{acl(0, 14), acl(1000, 15), acl(1000, 9)} {
		if _, known := r.translateACL(unmapped); known {
			t.Errorf("%v has an id that commands cannot name", unmapped)
		}
	}
}

func TestStatusFields(t *testing.T) {
	status := []byte("Name:\tx\\nUmask:\\t0\nUmask:\t0027\nNSpid:\t900\t7\n")
	if umask, pid, none := field(status, "Umask", 8), field(status, "NSpid", 10), field(status, "Tgid", 10); umask != 0o27 || pid != 7 || none != 0 {
		t.Errorf("got %o, %d, %d", umask, pid, none)
	}
}
