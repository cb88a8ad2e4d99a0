package sshagent

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"realm/internal/hint"
	"realm/spec"
)

// The markers of known_hosts. An ordinary key has none.
const (
	markAuthority = "@cert-authority"
	markRevoked   = "@revoked"
)

// Host is a granted host as the user's own ssh knows it.
type Host struct {
	Grant spec.GitGrant
	// To is where ssh connects, which the user's config may have changed.
	To spec.Endpoint
	// User is the login name, if the user's config sets one.
	User string
	// Agent is the path of the user's agent.
	Agent string

	// name is the one that a certificate must hold.
	name string
	// known holds the keys of known_hosts by their marker.
	known map[string][][]byte
	// identities, unless nil, are the only keys to log in with.
	identities [][]byte
}

func (h *Host) knows(key hostKey) bool {
	if revoked := h.known[markRevoked]; holds(revoked, key.plain) || holds(revoked, key.authority) {
		return false
	}
	return holds(h.known[""], key.plain) || holds(h.known[markAuthority], key.authority) && slices.Contains(key.principals, h.name)
}

func (h *Host) offers(key []byte) bool { return h.identities == nil || holds(h.identities, key) }

func (h *Host) allowLine() string {
	if h.Grant.Private {
		return "realmctl allow --private --git " + hint.Word(h.Grant.String())
	}
	return "realmctl allow --git " + hint.Word(h.Grant.String())
}

// Entry returns the grant that lets ssh connect.
func (h *Host) Entry() spec.EgressEntry {
	return spec.EgressEntry{Host: h.To.Host, Port: h.To.Port, Private: h.Grant.Private}
}

// knownName spells a host as known_hosts does.
func knownName(to spec.Endpoint) string {
	if to.Port == sshPort {
		return to.Host
	}
	return fmt.Sprintf("[%s]:%d", to.Host, to.Port)
}

// Files returns an ssh_config and a known_hosts that take ssh inside to the
// hosts, given where it will find the filter and the second file. They are a
// convenience: the filter does not rely on them.
func Files(hosts []Host, socket, knownHostsPath string) (config, knownHosts string) {
	for _, h := range hosts {
		config += fmt.Sprintf("Host %s\n\tHostName %s\n\tIdentityAgent %s\n\tGlobalKnownHostsFile %s\n", h.Grant.Host, h.To.Host, socket, knownHostsPath)
		if h.Grant.Port == 0 {
			config += fmt.Sprintf("\tPort %d\n", h.To.Port)
		}
		if h.User != "" {
			config += "\tUser " + h.User + "\n"
		}
		for _, marker := range []string{"", markAuthority, markRevoked} {
			for _, key := range h.known[marker] {
				kind := (&reader{rest: key}).text()
				knownHosts += strings.TrimSpace(strings.Join([]string{marker, knownName(h.To), kind, base64.StdEncoding.EncodeToString(key)}, " ")) + "\n"
			}
		}
	}
	return config, knownHosts
}
