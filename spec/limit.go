package spec

import "iter"

// LimitReport says of each limit whether the kernel really enforces it.
type LimitReport struct {
	Pids        LimitStatus `json:"pids"`
	MemoryBytes LimitStatus `json:"memoryBytes"`
	CPUs        LimitStatus `json:"cpus"`
}

// LimitStatus is one limit of a session.
type LimitStatus struct {
	Value    float64 `json:"value"`
	Enforced bool    `json:"enforced"`
	// By is "cgroup" or "rlimit" where the limit is enforced.
	By string `json:"by,omitempty"`
	// Detail says why it is not, and what holds instead.
	Detail string `json:"detail,omitempty"`
}

// Unenforced reports the limits of a session that has no container.
func (l Limits) Unenforced() LimitReport {
	status := func(value float64) LimitStatus {
		return LimitStatus{Value: value, Detail: "the sandbox is not running"}
	}
	return LimitReport{status(float64(l.Pids)), status(float64(l.MemoryBytes)), status(l.CPUs)}
}

// All yields the limits by their policy keys.
func (r LimitReport) All() iter.Seq2[string, LimitStatus] {
	return func(yield func(string, LimitStatus) bool) {
		_ = yield("pids", r.Pids) && yield("memoryBytes", r.MemoryBytes) && yield("cpus", r.CPUs)
	}
}
