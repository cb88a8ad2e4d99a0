package spec

import "cmp"

// Checkpoints says what checkpoints hold and how many are kept.
type Checkpoints struct {
	Enabled bool `json:"enabled"`
	// Include adds paths that git ignores, and Exclude leaves more out.
	// Both are lines of a .gitignore at the workspace's top.
	Include []string `json:"include"`
	Exclude []string `json:"exclude"`
	// Keep is how many of the newest are kept.
	Keep         int   `json:"keep"`
	MaxFileBytes int64 `json:"maxFileBytes"`
	// MaxBytes caps one workspace's store.
	MaxBytes int64 `json:"maxBytes"`
}

func defaultCheckpoints() Checkpoints {
	return Checkpoints{Enabled: true, Keep: 200, MaxFileBytes: 256 << 20, MaxBytes: 10 << 30}
}

func (c Checkpoints) check() error {
	return cmp.Or(
		each("checkpoints.include", c.Include, checkGlob),
		each("checkpoints.exclude", c.Exclude, checkGlob),
		checkRange("checkpoints.keep", c.Keep, 4, 5000),
		checkRange("checkpoints.maxFileBytes", c.MaxFileBytes, 1, 1<<50),
		checkRange("checkpoints.maxBytes", c.MaxBytes, 1<<20, 1<<50),
	)
}
