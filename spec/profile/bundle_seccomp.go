package profile

import (
	"cmp"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// narrow takes from ours each call that theirs denies outright. A container
// gets one filter, and libseccomp cannot intersect conditions on arguments, so
// a call that theirs allows in part keeps our conditions, or has theirs if we
// set none and theirs are a list of what is allowed.
func narrow(ours, theirs *specs.LinuxSeccomp) *specs.LinuxSeccomp {
	if theirs == nil {
		return ours
	}
	byName := map[string][]specs.LinuxSyscall{}
	for _, rule := range theirs.Syscalls {
		for _, name := range rule.Names {
			byName[name] = append(byName[name], rule)
		}
	}
	var added []specs.LinuxSyscall
	replaced := map[string]bool{}
	for i, rule := range ours.Syscalls {
		if rule.Action != specs.ActAllow {
			continue
		}
		ours.Syscalls[i].Names = slices.DeleteFunc(rule.Names, func(name string) bool {
			if !replaced[name] {
				instead := stricter(theirs, byName[name], len(rule.Args) == 0)
				for _, r := range instead {
					r.Names = []string{name}
					added = append(added, r)
				}
				replaced[name] = len(instead) > 0
			}
			return replaced[name]
		})
	}
	ours.Syscalls = append(ours.Syscalls, added...)
	return ours
}

// stricter returns the rules to use for a call in place of ours, if any, given
// the engine's rules for it.
func stricter(theirs *specs.LinuxSeccomp, rules []specs.LinuxSyscall, oursAllowsAll bool) []specs.LinuxSyscall {
	var partly []specs.LinuxSyscall
	for _, rule := range rules {
		switch {
		case len(rule.Args) == 0 && allows(rule.Action):
			return nil
		case len(rule.Args) == 0:
			return denial(rule.Action, rule.ErrnoRet)
		case allows(rule.Action):
			partly = append(partly, rule)
		}
	}
	switch {
	case allows(theirs.DefaultAction):
		return nil
	case len(partly) == 0:
		// Their errno matters: libc falls back to an older call only on ENOSYS.
		return denial(theirs.DefaultAction, theirs.DefaultErrnoRet)
	case oursAllowsAll:
		return partly
	}
	return nil
}

func allows(action specs.LinuxSeccompAction) bool {
	return action == specs.ActAllow || action == specs.ActLog
}

// denial lets no tracer or listener overrule it.
func denial(action specs.LinuxSeccompAction, errno *uint) []specs.LinuxSyscall {
	if action == specs.ActTrace || action == specs.ActNotify {
		action, errno = specs.ActErrno, nil
	}
	return []specs.LinuxSyscall{{Action: cmp.Or(action, specs.ActErrno), ErrnoRet: errno}}
}
