package gate

import (
	"testing"

	"golang.org/x/sys/unix"
)

// verdict runs the filter as the kernel would.
func verdict(t *testing.T, number uint32, args ...uint64) uint32 {
	args = append(args, make([]uint64, 6)...)
	code, value := Filter(false), uint32(0)
	for at := 0; ; at++ {
		switch step := code[at]; step.Code {
		case unix.BPF_RET:
			return step.K
		case unix.BPF_LD | unix.BPF_W | unix.BPF_ABS:
			if value = number; step.K != 0 {
				value = uint32(args[(step.K-16)/8])
			}
		case unix.BPF_ALU | unix.BPF_AND:
			value &= step.K
		case unix.BPF_JMP | unix.BPF_JEQ:
			if value != step.K {
				at += int(step.Jf)
			}
		case unix.BPF_JMP | unix.BPF_JSET:
			if value&step.K == 0 {
				at += int(step.Jf)
			}
		default:
			t.Fatalf("unknown instruction %+v", step)
		}
	}
}

func TestFilter(t *testing.T) {
	const allow, trap, refuse = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_USER_NOTIF, unix.SECCOMP_RET_ERRNO
	for title, c := range map[string]struct{ got, want uint32 }{
		"an open for reading":    {verdict(t, unix.SYS_OPENAT, 0, 0, unix.O_CLOEXEC|unix.O_DIRECTORY), allow},
		"one that truncates":     {verdict(t, unix.SYS_OPENAT, 0, 0, unix.O_TRUNC), trap},
		"one that creates":       {verdict(t, unix.SYS_OPENAT, 0, 0, unix.O_CREAT), trap},
		"O_PATH voids the rest":  {verdict(t, unix.SYS_OPENAT, 0, 0, unix.O_PATH|unix.O_RDWR), allow},
		"a terminal's ioctl":     {verdict(t, unix.SYS_IOCTL, 0, unix.TCGETS), allow},
		"flags, with upper bits": {verdict(t, unix.SYS_IOCTL, 0, 1<<32|setFlags), trap},
		"verity":                 {verdict(t, unix.SYS_IOCTL, 0, unix.FS_IOC_ENABLE_VERITY), refuse | uint32(unix.EPERM)},
		"openat2":                {verdict(t, unix.SYS_OPENAT2), refuse | uint32(unix.ENOSYS)},
		"setxattrat":             {verdict(t, unix.SYS_SETXATTRAT), refuse | uint32(unix.ENOSYS)},
		"a filter of its own":    {verdict(t, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER), allow},
		"a listener of its own":  {verdict(t, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER), refuse | uint32(unix.EBUSY)},
		"close":                  {verdict(t, unix.SYS_CLOSE), allow},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %#x, want %#x", title, c.got, c.want)
		}
	}
	for _, c := range calls {
		if c.number != unix.SYS_IOCTL && verdict(t, c.number, 0, unix.O_WRONLY, unix.O_WRONLY) != trap {
			t.Errorf("call %d is not trapped", c.number)
		}
	}
}
