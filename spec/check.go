package spec

// Check is one finding of `realmctl doctor`.
type Check struct {
	Name string `json:"name"`
	// Status is CheckOK, CheckWarn or CheckFail.
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// A warning means that Realm works with less than it could.
const (
	CheckOK   = "ok"
	CheckWarn = "warn"
	CheckFail = "fail"
)
