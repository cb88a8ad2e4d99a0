package spec

// EgressEntry grants one host and port.
type EgressEntry struct {
	Host string `json:"host"`
	Port int    `json:"port"`
	// Private lets the name resolve to an address that is not public.
	Private bool    `json:"private,omitempty"`
	Inject  *Inject `json:"inject,omitempty"`
}

// Inject adds a header, read from a host file, to requests for one host.
type Inject struct {
	Header string `json:"header"`
	File   string `json:"file"`
}

func checkEgress(key string, e EgressEntry) error {
	if e.Host == "" {
		return invalid(key+".host", "is required")
	}
	return checkPort(key+".port", e.Port)
}
