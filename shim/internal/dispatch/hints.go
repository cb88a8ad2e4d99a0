package dispatch

import (
	"errors"
	"reflect"

	"realm/internal/hint"
	"realm/spec"
)

// aimHints names the session's fork, if it has one, in the hints of err and of the value's Notices.
func aimHints(fork string, value any, err error) error {
	if fork == "" {
		return err
	}
	if v := reflect.Indirect(reflect.ValueOf(value)); v.Kind() == reflect.Struct && v.FieldByName("Notices").IsValid() {
		notices, _ := v.FieldByName("Notices").Interface().([]spec.Notice)
		for i, n := range notices {
			notices[i].Hint = hint.InFork(n.Hint, fork)
		}
	}
	if e, ok := errors.AsType[*spec.Error](err); ok {
		return e.WithHint("%s", hint.InFork(e.Hint, fork))
	}
	return err
}
