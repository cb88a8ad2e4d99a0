package gate

import (
	"encoding/binary"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// mapped is a caller's memory: these bytes at base, and nothing else.
type mapped []byte

const base = 0x10000

func (m mapped) read(address uint64, into []byte) (int, unix.Errno) {
	if address < base || address-base >= uint64(len(m)) {
		return 0, unix.EFAULT
	}
	return copy(into, m[address-base:]), 0
}

func decoded(number uint32, m mapped, args [6]uint64) (request, unix.Errno) {
	return decode(int32(number), &args, m, new([unix.PathMax]byte))
}

func TestDecode(t *testing.T) {
	file := name{dir: unix.AT_FDCWD, unsafePath: "a"}
	followed := name{dir: unix.AT_FDCWD, unsafePath: "a", follow: true}
	longest := strings.Repeat("x", unix.PathMax-1)
	const high = 0xdead << 32
	for title, c := range map[string]struct {
		number uint32
		memory string
		args   [6]uint64
		want   request
		errno  unix.Errno
	}{
		"the upper half of an int is ignored": {
			unix.SYS_OPENAT, "a\x00", [6]uint64{high | 3, base, high | unix.O_RDWR, high | unix.S_IFDIR | 0o644},
			request{verb: doOpen, at: name{dir: 3, unsafePath: "a", follow: true}, flags: unix.O_RDWR, mode: 0o644}, 0,
		},
		"an exclusive create follows no link": {
			unix.SYS_OPENAT, "a\x00", [6]uint64{here, base, unix.O_CREAT | unix.O_EXCL}, request{verb: doOpen, at: file, flags: unix.O_CREAT | unix.O_EXCL}, 0,
		},
		"the longest path, across two pages": {
			unix.SYS_MKDIRAT, "?" + longest + "\x00", [6]uint64{3, base + 1}, request{verb: doMkdir, at: name{dir: 3, unsafePath: longest}}, 0,
		},
		"one byte more":            {unix.SYS_MKDIRAT, longest + "x\x00", [6]uint64{3, base}, request{}, unix.ENAMETOOLONG},
		"a path with no end":       {unix.SYS_MKDIRAT, "abc", [6]uint64{3, base}, request{}, unix.EFAULT},
		"an empty path":            {unix.SYS_UNLINKAT, "\x00", [6]uint64{3, base}, request{}, unix.ENOENT},
		"flags come before a path": {unix.SYS_UNLINKAT, "", [6]uint64{3, 0, 1}, request{}, unix.EINVAL},
		"a whiteout":               {unix.SYS_RENAMEAT2, "a\x00", [6]uint64{here, base, here, base, unix.RENAME_WHITEOUT}, request{}, unix.EINVAL},
		"a second path's error waits": {
			unix.SYS_RENAMEAT, "a\x00", [6]uint64{here, base, 3, 0}, request{verb: doRename, from: file, at: name{dir: 3, errno: unix.EFAULT}}, 0,
		},
		"a link that follows": {
			unix.SYS_LINKAT, "a\x00", [6]uint64{here, base, here, base, unix.AT_SYMLINK_FOLLOW}, request{verb: doLink, from: followed, at: file}, 0,
		},
		"futimens":                   {unix.SYS_UTIMENSAT, "", [6]uint64{3}, request{verb: doTouch, at: held(3)}, 0},
		"a huge attribute":           {unix.SYS_FSETXATTR, "a\x00", [6]uint64{3, base, base, 1 << 40}, request{}, unix.E2BIG},
		"a folder blind to case":     {unix.SYS_IOCTL, "\x00\x00\x00\x40", [6]uint64{3, setFlags, base}, request{}, unix.EOPNOTSUPP},
		"a socket's path":            {unix.SYS_BIND, "\x01\x00a", [6]uint64{3, base, 3}, request{verb: doBind, socket: 3, at: file}, 0},
		"an abstract socket":         {unix.SYS_BIND, "\x01\x00\x00a", [6]uint64{3, base, 4}, request{verb: doLeave}, 0},
		"a call that is not trapped": {unix.SYS_READ, "", [6]uint64{}, request{}, unix.ENOSYS},
	} {
		if got, errno := decoded(c.number, mapped(c.memory), c.args); errno != c.errno || errno == 0 && !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %.200v, %v; want %.200v, %v", title, got, errno, c.want, c.errno)
		}
	}
}

// FuzzDecode holds a request to what the rest of the gate takes for granted.
func FuzzDecode(f *testing.F) {
	for i := range calls {
		for _, args := range [][]uint64{{here, base, here, base + 2}, {base, base + 2, base, 4}, {3, base + 2, 8}, {3, setAttributes, base}} {
			registers, _ := binary.Append(nil, binary.NativeEndian, args)
			f.Add(uint8(i), registers, []byte("a\x00\x01\x00b/c\x00"+strings.Repeat("\x00", 32)))
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, registers, memory []byte) {
		var args [6]uint64
		_, _ = binary.Decode(append(registers[:len(registers):len(registers)], make([]byte, 48)...), binary.NativeEndian, &args)
		number := calls[int(which)%len(calls)].number
		r, errno := decoded(number, memory, args)
		if errno >= proceed {
			t.Fatalf("%d is no error number", errno)
		} else if errno != 0 {
			return
		}
		for _, text := range []string{r.at.unsafePath, r.from.unsafePath, r.text} {
			if len(text) >= unix.PathMax || strings.Contains(text, "\x00") || !strings.Contains(string(memory), text) {
				t.Errorf("%q is not a string of the caller's", text)
			}
		}
		switch needsPath := r.verb >= doOpen && r.verb <= doBind; {
		case needsPath && r.at.unsafePath == "" && r.at.errno == 0, r.verb == doRename && r.from.unsafePath == "":
			t.Errorf("a path is missing: %+v", r)
		case r.verb == doLeave && number != unix.SYS_BIND:
			t.Error("only a bind may go to the kernel unseen")
		case r.verb != doMknod && r.mode > 0o7777, len(r.data) > maxXattrValue, r.length < 0, r.times != nil && len(r.times) != 2:
			t.Errorf("out of range: %+v", r)
		}
		// Nothing in a request may still lie in the caller's memory.
		want, _ := decoded(number, append(mapped{}, memory...), args)
		scratch := append(mapped{}, memory...)
		got, _ := decoded(number, scratch, args)
		if clear(scratch); !reflect.DeepEqual(got, want) {
			t.Errorf("%+v changed with the memory", want)
		}
	})
}
