package dotenv

import (
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"realm/internal/redact"
)

// This file says which values are plainly no secret. A password can be any word
// or number, so nearly every rule wants both a name and a value of its kind.

var (
	flags = []string{"", "true", "false", "yes", "no", "on", "off", "0", "1", "null"}
	// secretWords adds to what redact.NamesSecret knows.
	secretWords = []string{"pass", "pw", "pwd", "pin", "otp", "code", "salt", "seed", "private", "signature", "hash", "cert", "dsn", "mnemonic", "keys", "secrets", "tokens"}
	// A name that ends in one of these is an amount, even of a token's life.
	amountEndings = []string{"port", "timeout", "ttl", "size", "length", "limit", "count", "retries", "attempts", "workers", "threads", "concurrency", "connections",
		"interval", "delay", "ms", "seconds", "minutes", "hours", "days", "bytes", "mb", "version", "rounds", "rate", "age", "expiry", "expiration", "lifetime", "in", "level", "max", "min"}
	choiceEndings = []string{"env", "environment", "mode", "level", "driver", "connection", "channel", "stage", "locale", "lang", "language", "tz", "timezone", "zone", "region",
		"format", "adapter", "dialect", "provider", "backend", "engine", "store", "mailer", "disk", "charset", "encoding", "algorithm", "scheme", "protocol", "theme", "currency", "log", "debug"}
	localNames = []string{"localhost", "host.docker.internal"}
)

type shapes struct{ amount, choice, title, path, reference, hex, base64, uuid, email, options, query, fallback *regexp.Regexp }

var shape = sync.OnceValue(func() shapes {
	return shapes{
		amount:    regexp.MustCompile(`^v?-?\d{1,10}(\.\d{1,4}){0,2} ?[a-zA-Z]{0,7}$`),
		choice:    regexp.MustCompile(`^[A-Za-z][A-Za-z_/.-]{0,31}\d{0,3}$`),
		title:     regexp.MustCompile(`^\pL[\pL\pM\p{Zs}_-]{0,39}$`),
		path:      regexp.MustCompile(`^([/._-]*[A-Za-z]{1,16}\d?\b_?|[/._-]*[A-Za-z]{1,16}_|/\d{1,2}\b)*/?$`),
		reference: regexp.MustCompile(`\$\{[A-Za-z_]\w*\}|\$[A-Za-z_]\w*`),
		hex:       regexp.MustCompile(`^(0x)?([0-9a-fA-F]{32,256})$`),
		base64:    regexp.MustCompile(`^(base64:)?([\w+/-]{22,342})(={1,2})$`),
		options:   regexp.MustCompile(`^( *(--[a-z-]{1,40}(=\d{1,6}[kmgKMG]?)?|-Xm[sx]\d{1,6}[kmgKMG]))+$`),
		query:     regexp.MustCompile(`^(&?(?i:sslmode|ssl|usessl|schema|charset|encoding|parsetime|authsource|pool|timeout|connect_timeout|connection_limit)=\w{1,12})*$`),
		fallback:  regexp.MustCompile(`^\$\{[A-Z_][A-Z\d_]*:?-([^$}]*)\}$`),
		uuid:      regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`),
		email:     regexp.MustCompile(`^[\w.+-]+@[\w-]+(\.[\w-]+)+$`),
	}
})

func namesSecret(name string) bool {
	return redact.NamesSecret(name) || redact.HasWord(name, secretWords...)
}

func isPlain(name, value string) bool {
	s := shape()
	if m := s.fallback.FindStringSubmatch(value); m != nil {
		value = m[1]
	}
	switch {
	case slices.Contains(flags, strings.ToLower(value)):
		return true
	case s.amount.MatchString(value) && redact.EndsIn(name, amountEndings...):
		return true
	case redact.EndsIn(name, "url", "uri", "host", "origin", "endpoint") && isLocalList(value):
		// Under such a name, the path is what must not be known.
		u := parseURL(value)
		return u == nil || len(u.Path) <= 1 || !redact.HasWord(name, "secret", "webhook", "hook", "key", "private", "magic")
	case namesSecret(name), len(value) >= 16 && redact.LooksRandom(value) && !isLocalList(value):
		return false
	case s.amount.MatchString(value):
		return redact.HasWord(name, amountEndings...) || len(value) <= 2
	case redact.EndsIn(name, choiceEndings...) && s.choice.MatchString(value):
		return true
	case redact.EndsIn(name, "title") || redact.EndsIn(name, "name") && redact.HasWord(name, "app", "project", "site") && !redact.HasWord(name, "user"):
		return s.title.MatchString(value)
	case redact.EndsIn(name, "options", "opts", "flags"):
		return s.options.MatchString(value)
	case redact.EndsIn(name, "path", "prefix", "base") && value[0] == '/', strings.HasPrefix(value, "./"), strings.HasPrefix(value, "../"), value == "/", redact.EndsIn(name, "dir", "directory", "folder", "root") && strings.Contains(value, "/"):
		return isPlainPath(value)
	}
	return isLocalList(value)
}

// isPlainPath holds for a few words. A token of letters alone has capitals all over.
func isPlainPath(path string) bool {
	for part := range strings.SplitSeq(path, "/") {
		if words := len(redact.Words(part)); words > 3 || words > 1 && redact.LooksRandom(part) {
			return false
		}
	}
	return shape().path.MatchString(path)
}

func isLocalList(value string) bool {
	return !slices.ContainsFunc(strings.Split(value, ","), func(item string) bool { return !isLocal(strings.TrimSpace(item)) })
}

// isLocal holds for an address on this machine that holds no login or token.
func isLocal(value string) bool {
	if isLocalHost(value) {
		return true
	}
	if host, port, err := net.SplitHostPort(value); err == nil && isPort(port) {
		return host == "" || isLocalHost(host)
	}
	u := parseURL(value)
	if u == nil || u.User != nil && !isDefaultUser(u) || !shape().query.MatchString(u.RawQuery) || u.Fragment != "" || !isPlainPath(u.Opaque+u.Path) {
		return false
	}
	return isLocalHost(u.Hostname()) || u.Host == "" && slices.Contains([]string{"file", "sqlite", "sqlite3"}, u.Scheme)
}

// isDefaultUser holds for a database's login that has no password. On the web, a token can stand there alone.
func isDefaultUser(u *url.URL) bool {
	_, hasPassword := u.User.Password()
	return !hasPassword && !strings.HasPrefix(u.Scheme, "http") && !strings.HasPrefix(u.Scheme, "redis") && shape().title.MatchString(u.User.Username()) && len(u.User.Username()) <= 16
}

func isPort(text string) bool {
	return text != "" && len(text) <= 5 && strings.Trim(text, "0123456789") == ""
}

func isLocalHost(host string) bool {
	addr, err := netip.ParseAddr(host)
	label, below := strings.CutSuffix(host, ".localhost")
	return err == nil && addr.Zone() == "" && (addr.IsLoopback() || addr.IsUnspecified()) || slices.Contains(localNames, host) || below && shape().choice.MatchString(label)
}

func parseURL(value string) *url.URL {
	u, err := url.Parse(strings.TrimPrefix(value, "jdbc:"))
	if err != nil || u.Scheme == "" {
		return nil
	}
	return u
}

// LocalPort returns the port of this machine that a kept value or a stand-in names, or "".
func (v Variable) LocalPort() string {
	if u := parseURL(v.shown); u != nil && isLocalHost(u.Hostname()) {
		return u.Port()
	}
	return ""
}

func isHostName(name string) bool { return redact.EndsIn(name, "host", "hostname", "domain") }
