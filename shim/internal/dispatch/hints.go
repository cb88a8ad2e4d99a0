package dispatch

import (
	"errors"

	"realm/internal/cause"
	"realm/internal/hint"
	"realm/internal/launch"
	"realm/shim/tool"
	"realm/spec"
)

// aimHints names the session's fork, if it has one, in the hints of err and of the value's notices.
func aimHints(fork string, value any, err error) error {
	if fork == "" {
		return err
	}
	notices := noticesOf(value)
	for i, n := range notices {
		notices[i].Hint = hint.InFork(n.Hint, fork)
	}
	if e, ok := errors.AsType[*spec.Error](err); ok {
		return e.WithHint("%s", hint.InFork(e.Hint, fork))
	}
	return err
}

// noticesOf knows every value that has notices, in the form in which its tool returns it.
func noticesOf(value any) []spec.Notice {
	switch v := value.(type) {
	case *tool.ExecResult:
		return v.Notices
	case *tool.JobResult:
		return v.Notices
	case *tool.WriteResult:
		return v.Notices
	case *tool.RemoveResult:
		return v.Notices
	case tool.Egress:
		return v.Notices
	case tool.Reloaded:
		return v.Notices
	case launch.Prepared:
		return v.Notices
	case *cause.Answer:
		return v.Notices
	}
	return nil
}
