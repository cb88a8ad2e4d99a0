package client

import (
	"testing"
	"time"

	"realm/shim/internal/lite"
)

func TestEveryTimeoutThatTheShimTakesIsWatched(t *testing.T) {
	for params, want := range map[string]time.Duration{
		`{"timeoutMs":1500}`: 1500 * time.Millisecond, `{"timeoutMs":31536000000}`: 365 * 24 * time.Hour,
		`{"timeoutMs":-1}`: 0, `{"timeoutMs":"1"}`: 0, `{}`: 0,
	} {
		if got := timeoutOf(&lite.CallRequest{Tool: "exec", Params: []byte(params)}); got != want {
			t.Errorf("%s gives %v, want %v", params, got, want)
		}
	}
}
