package grant

import (
	"bytes"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"realm/spec"
)

// liveKeys can change under a running container. Any other key, a new one
// included, waits for the next session.
var liveKeys = []string{
	"egressAllow", "secrets", "hostPorts", "git", "sign", "mounts", "env", "agents",
	"mode", "workspaceRoots", "shellEnabled", "checkpoints", "toolQueueMs", "startupBudgetMs", "idleTimeoutMs",
}

// Live reports whether a running session can take a new value of key.
func Live(key string) bool { return slices.Contains(liveKeys, key) }

// Changed returns the keys whose values differ, in the policy's order.
func Changed(old, now *spec.Policy) (keys []string) {
	for field, a := range reflect.ValueOf(*old).Fields() {
		b := reflect.ValueOf(*now).FieldByIndex(field.Index)
		if key := keyOf(field); !same(a.Interface(), b.Interface()) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Take returns old with the values that now has for keys.
func Take(old, now *spec.Policy, keys []string) *spec.Policy {
	merged := *old
	for field, value := range reflect.ValueOf(&merged).Elem().Fields() {
		if slices.Contains(keys, keyOf(field)) {
			value.Set(reflect.ValueOf(*now).FieldByIndex(field.Index))
		}
	}
	return &merged
}

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return key
}

// same takes an empty list for a missing one, and mounts in any order.
func same(a, b any) bool {
	if reflect.DeepEqual(a, b) {
		return true
	}
	if mounts, ok := a.([]spec.Mount); ok {
		gone, added := MountChanges(mounts, b.([]spec.Mount))
		return len(gone)+len(added) == 0
	}
	textA, errA := json.Marshal(a, json.Deterministic(true))
	textB, errB := json.Marshal(b, json.Deterministic(true))
	return errA == nil && errB == nil && bytes.Equal(textA, textB)
}

// MountChanges compares two lists of admitted mounts.
func MountChanges(old, now []spec.Mount) (gone, added []spec.Mount) {
	lacking := func(list, others []spec.Mount) []spec.Mount {
		return slices.DeleteFunc(slices.Clone(list), func(m spec.Mount) bool { return slices.Contains(others, m) })
	}
	return lacking(old, now), lacking(now, old)
}
