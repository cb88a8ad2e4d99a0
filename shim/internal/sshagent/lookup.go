package sshagent

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"realm/internal/outside"
	"realm/spec"
)

const (
	sshPort = 22
	// lookupLimit allows for a config that runs commands or asks DNS.
	lookupLimit = 10 * time.Second
)

// settings holds what `ssh -G` prints, by keyword.
type settings map[string][]string

func (s settings) first(keyword string) string { return append(s[keyword], "")[0] }

// Lookup asks the user's ssh how it reaches a host, and which keys it expects
// there. It connects to nothing. An error says why ssh cannot be granted.
func Lookup(ctx context.Context, user outside.Runner, grant spec.GitGrant) (Host, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	config, err := readConfig(ctx, user, grant)
	if err != nil {
		return Host{}, err
	}
	h := Host{Grant: grant, Agent: agentPath(user, config.first("identityagent"))}
	port, _ := strconv.Atoi(config.first("port"))
	if h.To, err = spec.NewEndpoint(cmp.Or(config.first("hostname"), grant.Host), cmp.Or(grant.Port, port, sshPort)); err != nil {
		return h, errors.New("its HostName in your ssh config is not a full DNS name or an IP address")
	}
	if login := config.first("user"); !strings.ContainsAny(login, " \t\"'\\%#") {
		h.User = login
	}
	if config.first("identitiesonly") == "yes" {
		h.identities = publicKeys(user, config["identityfile"])
	}
	// Where a port has no entry of its own, ssh takes the host's.
	h.name = cmp.Or(config.first("hostkeyalias"), h.To.Host)
	for _, name := range []string{cmp.Or(config.first("hostkeyalias"), knownName(h.To)), h.name} {
		if err := h.readKnown(ctx, user, config, name); err != nil || len(h.known[""])+len(h.known[markAuthority]) > 0 {
			return h, err
		}
	}
	return h, fmt.Errorf("known_hosts has no key for %s", knownName(h.To))
}

func readConfig(ctx context.Context, user outside.Runner, grant spec.GitGrant) (settings, error) {
	dir := user.Getenv("HOME") + "/.ssh/"
	if _, err := os.Stat(dir + "config"); err != nil {
		return settings{"userknownhostsfile": {dir + "known_hosts"}, "globalknownhostsfile": {"/etc/ssh/ssh_known_hosts"}}, nil
	}
	// `ssh -G` runs the commands of "Match exec".
	if !user.Trusts(dir + "config") {
		return nil, fmt.Errorf("commands can write %sconfig", dir)
	}
	out, err := user.Run(ctx, []string{"ssh", "-G", "-F", dir + "config", "--", grant.Host}, nil)
	config := settings{}
	for line := range strings.Lines(string(out)) {
		keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if strings.HasSuffix(keyword, "knownhostsfile") {
			config[keyword] = strings.Fields(value)
		} else {
			config[keyword] = append(config[keyword], value)
		}
	}
	return config, err
}

func agentPath(user outside.Runner, setting string) string {
	switch variable, named := strings.CutPrefix(setting, "$"); {
	case setting == "none":
		return ""
	case setting == "" || setting == "SSH_AUTH_SOCK":
		return user.Getenv("SSH_AUTH_SOCK")
	case named:
		return user.Getenv(variable)
	}
	return expand(user, setting)
}

func expand(user outside.Runner, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return user.Getenv("HOME") + "/" + rest
	}
	return path
}

// publicKeys never returns nil. An IdentityFile may name either half of a key.
func publicKeys(user outside.Runner, files []string) [][]byte {
	keys := [][]byte{}
	for _, file := range files {
		stem := strings.TrimSuffix(expand(user, file), ".pub")
		for _, path := range []string{stem + ".pub", stem + "-cert.pub"} {
			if !user.Trusts(path) {
				continue
			}
			text, _ := os.ReadFile(path)
			if key := decodeKey(strings.Fields(string(text))); key != nil {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// readKnown leaves hashed names and patterns to ssh-keygen.
func (h *Host) readKnown(ctx context.Context, user outside.Runner, config settings, name string) error {
	if h.known == nil {
		h.known = map[string][][]byte{}
	}
	for _, file := range append(config["userknownhostsfile"], config["globalknownhostsfile"]...) {
		file = expand(user, file)
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || !user.Trusts(file) {
			continue
		}
		out, err := user.Run(ctx, []string{"ssh-keygen", "-F", name, "-f", file}, nil)
		// Status 1 means that the file has no such host.
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1) {
			return err
		}
		for line := range strings.Lines(string(out)) {
			fields, marker := strings.Fields(line), ""
			if len(fields) < 3 || fields[0][0] == '#' {
				continue
			} else if fields[0][0] == '@' {
				marker, fields = fields[0], fields[1:]
			}
			if key := decodeKey(fields[1:]); key != nil {
				h.known[marker] = append(h.known[marker], key)
			}
		}
	}
	return nil
}

// decodeKey takes a key's kind and its base64, and returns nil unless they agree.
func decodeKey(fields []string) []byte {
	if len(fields) < 2 {
		return nil
	}
	key, err := base64.StdEncoding.DecodeString(fields[1])
	if err != nil || (&reader{rest: key}).text() != fields[0] {
		return nil
	}
	return key
}
