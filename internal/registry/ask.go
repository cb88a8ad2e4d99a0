package registry

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"realm/internal/outside"
)

// run keeps a package manager from updating or installing itself when asked.
func run(ctx context.Context, user outside.Runner, program, args string) (string, error) {
	out, err := user.Run(ctx, append([]string{program}, strings.Fields(args)...), nil,
		"npm_config_update_notifier=false", "COREPACK_ENABLE_NETWORK=0", "YARN_ENABLE_TELEMETRY=0", "GOTOOLCHAIN=local",
		"PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_NO_INPUT=1", "NO_COLOR=1", "COLUMNS=1000")
	return string(out), err
}

// printedBy is for a manager that prints its URLs. Where versions differ in how
// to ask, the first question that gives any is the one.
func printedBy(questions ...string) func(context.Context, outside.Runner, string) (answer, error) {
	return func(ctx context.Context, user outside.Runner, program string) (a answer, err error) {
		for _, args := range questions {
			var out string
			out, err = run(ctx, user, program, args)
			if strings.Contains(out, "://") {
				return answer{registries: strings.Fields(out)}, nil
			}
		}
		return a, err
	}
}

func askNpm(ctx context.Context, user outside.Runner, program string) (answer, error) {
	// The JSON form leaves out a registry whose URL has a password.
	out, err := run(ctx, user, program, "config list --long")
	return readNpm(out), err
}

// readNpm takes lines of `key = "value"`. A default that was overridden is among the comments.
func readNpm(out string) answer {
	a := answer{env: map[string]string{}}
	for line := range strings.Lines(out) {
		key, quoted, _ := strings.Cut(line, " = ")
		var value string
		scoped := strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry") && !strings.ContainsAny(key, "= \x00")
		if json.Unmarshal([]byte(quoted), &value) != nil || key != "registry" && !scoped {
			continue
		}
		a.registries = append(a.registries, value)
		// The variable outranks a project's own .npmrc, so it is set only where needed.
		if scoped || strings.Contains(out, "\n; registry = ") {
			a.env["npm_config_"+key] = withoutPasswords(value, " ")
		}
	}
	return a
}

func askPip(ctx context.Context, user outside.Runner, program string) (answer, error) {
	config, err := run(ctx, user, program, "config list")
	if err != nil {
		return answer{}, err
	}
	a := readPip(config)
	if a.env["PIP_INDEX_URL"] == "" {
		help, err := run(ctx, user, program, "install --help")
		_, option, _ := strings.Cut(help, "--index-url <url>")
		_, rest, _ := strings.Cut(option, "(default")
		fallback, _, found := strings.Cut(rest, ")")
		if !found {
			return a, errors.Join(err, errors.New("its help gives no default index"))
		}
		a.registries = append(a.registries, strings.TrimSpace(fallback))
	}
	// An index may keep its files on another host, which only its pages tell.
	links, err := run(ctx, user, program, "index versions pip -vv --retries 0 --timeout 5 --no-cache-dir")
	for line := range strings.Lines(links) {
		if words := strings.Fields(line); len(words) > 2 && words[0] == "Found" && words[1] == "link" {
			a.downloads = append(a.downloads, words[2])
		}
	}
	if err != nil {
		// What pip says may quote a URL's password.
		return a, errors.New("its index did not say where its files are")
	}
	return a, nil
}

// readPip takes lines of `section.key='value'`.
func readPip(out string) answer {
	settings := map[string]string{}
	for line := range strings.Lines(out) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[key] = strings.Join(strings.Fields(strings.ReplaceAll(strings.Trim(value, `'"`), `\n`, " ")), " ")
	}
	a := answer{env: map[string]string{}}
	for _, s := range [][2]string{{"index-url", "PIP_INDEX_URL"}, {"extra-index-url", "PIP_EXTRA_INDEX_URL"}, {"trusted-host", "PIP_TRUSTED_HOST"}} {
		for _, section := range []string{":env:.", "install.", "global."} {
			if value := settings[section+s[0]]; value != "" {
				a.registries, a.env[s[1]] = append(a.registries, strings.Fields(value)...), withoutPasswords(value, " ")
				break
			}
		}
	}
	return a
}

func askGo(ctx context.Context, user outside.Runner, program string) (answer, error) {
	out, err := run(ctx, user, program, "env -json GOPROXY GOSUMDB GOPRIVATE GONOPROXY GONOSUMDB")
	var env map[string]string
	if err == nil {
		err = json.Unmarshal([]byte(out), &env)
	}
	a := answer{registries: strings.FieldsFunc(env["GOPROXY"], func(r rune) bool { return r == ',' || r == '|' }), env: map[string]string{}}
	// GOSUMDB is NAME[+KEY] [URL].
	if words := strings.Fields(env["GOSUMDB"]); len(words) > 1 {
		a.registries = append(a.registries, words[1])
	} else if name, _, _ := strings.Cut(strings.Join(words, ""), "+"); strings.Contains(name, ".") {
		a.registries = append(a.registries, "https://"+name)
	}
	// Go before 1.23 cannot tell which are the user's own, and then all are passed on.
	if changed, err := run(ctx, user, program, "env -json -changed GOPROXY GOSUMDB GOPRIVATE GONOPROXY GONOSUMDB"); err == nil {
		env = nil
		_ = json.Unmarshal([]byte(changed), &env)
	}
	for name, value := range env {
		if value != "" {
			a.env[name] = withoutPasswords(value, ",| ")
		}
	}
	return a, err
}
