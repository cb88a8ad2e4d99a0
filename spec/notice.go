package spec

// Notice tells the caller of something that Realm did or saw during a call
// that still went ahead: a limit that was hit, a denial, a quarantine.
type Notice struct {
	// Kind is a stable lower-case word such as "memory" or "egress".
	Kind    string `json:"kind"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}
