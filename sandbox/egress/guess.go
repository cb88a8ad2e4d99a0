package egress

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

// guessPort finds the port that a refused name was wanted for, which a DNS
// query does not say, in the command lines of the process that asked and of its
// parents. It serves only a hint, which the user reads before granting.
func guessPort(name string, unsafeCommands []string) int {
	for _, command := range unsafeCommands {
		words := strings.FieldsFunc(strings.ToLower(command), func(r rune) bool { return strings.ContainsRune(" \n'\"`=,;()", r) })
		for i := range words {
			if port := portAt(name, words, i); port != 0 {
				return port
			}
		}
	}
	return 443
}

// portAt returns 0 unless words[i] names the host and the words imply a port.
func portAt(name string, words []string, i int) int {
	if !strings.Contains(words[i], name) {
		return 0
	}
	if u, err := url.Parse(words[i]); err == nil && u.Hostname() == name {
		return cmp.Or(asPort(u.Port()), usualPort(u.Scheme))
	}
	host, rest, _ := strings.Cut(words[i][strings.LastIndexByte(words[i], '@')+1:], ":")
	if host != name {
		return 0
	}
	after := func(i int) int {
		if i < 0 || i+1 == len(words) {
			return 0
		}
		return asPort(words[i+1])
	}
	flag := slices.IndexFunc(words, func(word string) bool { return word == "-p" || word == "--port" })
	return cmp.Or(asPort(rest), after(flag), after(i), usualPort(path.Base(words[0])))
}

func asPort(text string) int {
	if port, err := strconv.ParseUint(text, 10, 16); err == nil {
		return int(port)
	}
	return 0
}

// usualPort knows URL schemes and programs.
func usualPort(word string) int {
	return map[string]int{
		"https": 443, "wss": 443, "http": 80, "ws": 80, "ssh": 22, "scp": 22, "sftp": 22,
		"psql": 5432, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379, "redis-cli": 6379, "mongodb": 27017,
	}[word]
}
