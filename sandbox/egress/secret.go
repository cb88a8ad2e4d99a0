package egress

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"

	"realm/spec"
)

const (
	maxSecretBytes = 16 << 10
	// commandRest is the least time between two runs of a secret's command.
	commandRest = 5 * time.Second
)

// lendInject sets the header of an entry that has inject.
func (*Proxy) lendInject(x *exchange) error {
	inject := x.entry.Inject
	if inject == nil || x.scheme != "https" {
		return nil
	}
	value, err := readSecretFile(inject.File)
	if err != nil {
		return spec.Errorf(spec.EgressFailed, "this host's inject file cannot be used: %w", err).
			WithHint("have the user put the header's value on one line in the file that the policy names")
	}
	x.decision.Injected = true
	x.added.Set(inject.Header, value)
	x.needs = append(x.needs, func(now rule) bool { return now.entry.Inject != nil })
	return nil
}

// lendSecrets swaps each stand-in of this host's for its value, and hides the
// values in the response whether or not this request holds them.
func (p *Proxy) lendSecrets(x *exchange) error {
	for _, s := range x.secrets {
		standIn, value := s.StandIn(), ""
		if x.scheme == "https" && mentions(x.in.Header, standIn) {
			var err error
			if value, err = p.valueOf(x, s); err != nil {
				return err
			}
			x.lend(s.Env, standIn, value, func(now rule) bool {
				return slices.ContainsFunc(now.secrets, func(still spec.Secret) bool { return still.Env == s.Env })
			})
		} else if s.Command == nil {
			// This request does not use the secret, but the server may have learnt it elsewhere
			// and send it back. So fetch the value to hide it, unless that would run a command.
			value, _ = p.valueOf(x, s)
		}
		x.hide(p.vault.remember(s.Env, value))
	}
	return nil
}

// lend sends value for standIn, in an exchange that lasts only while still holds.
func (x *exchange) lend(name, standIn, value string, still func(rule) bool) {
	x.swap(standIn, value)
	x.decision.Lent, x.needs = append(x.decision.Lent, name), append(x.needs, still)
}

func (x *exchange) hide(values []string) {
	for _, value := range values {
		x.hidden.Add(value)
	}
}

func mentions(header http.Header, standIn string) bool {
	for _, values := range header {
		for _, value := range values {
			if _, credentials := basic(value); strings.Contains(value, standIn) || strings.Contains(credentials, standIn) {
				return true
			}
		}
	}
	return false
}

// basic splits a header of RFC 7617 into its scheme and its decoded credentials.
func basic(value string) (scheme, credentials string) {
	if scheme, token, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Basic") {
		if decoded, err := base64.RawStdEncoding.DecodeString(strings.Trim(token, " =")); err == nil {
			return scheme, string(decoded)
		}
	}
	return "", ""
}

// swap builds on earlier swaps, since one header may hold two stand-ins.
func (x *exchange) swap(standIn, secret string) {
	for name, values := range x.in.Header {
		if earlier, ok := x.swapped[name]; ok {
			values = earlier
		}
		swapped := make([]string, len(values))
		for i, value := range values {
			// Once in each value: a header full of stand-ins must not grow without bound.
			swapped[i] = strings.Replace(value, standIn, secret, 1)
			if scheme, credentials := basic(value); strings.Contains(credentials, standIn) {
				swapped[i] = scheme + " " + x.encodeBasic(strings.Replace(credentials, standIn, secret, 2))
			}
		}
		if !slices.Equal(swapped, values) {
			x.swapped[name] = swapped
		}
	}
}

func (x *exchange) encodeBasic(credentials string) string {
	token := base64.StdEncoding.EncodeToString([]byte(credentials))
	x.hidden.AddExactly(token)
	return token
}

// valueOf reads a file for each request, so that a key can be rotated. A
// command runs when its value is first needed, and again after a 401. The errors
// go to the command, so they hold no path and no output.
func (p *Proxy) valueOf(x *exchange, s spec.Secret) (value string, err error) {
	var source, hint string
	switch {
	case s.File != "":
		source, hint = "file", "have the user put the value on one line in the file that the policy names"
		value, err = readSecretFile(s.File)
	case s.FromEnv != "":
		source, hint = "variable", "have the user set "+s.FromEnv+" and start the session again"
		value, err = oneLine(p.config.Getenv(s.FromEnv))
	default:
		source, hint = "command", "have the user check that it prints the value on one line, with no terminal to ask on"
		key := fmt.Sprintf("command %q", s.Command)
		value, err = p.vault.get(x.in.Context(), p.ctx, key, commandRest, func(ctx context.Context) (string, error) { return p.runSecretCommand(ctx, s.Command) })
		x.onResponse = append(x.onResponse, func(response *http.Response) error {
			if response.StatusCode == http.StatusUnauthorized {
				p.vault.spoil(key, value)
			}
			return nil
		})
	}
	if err != nil {
		return "", spec.Errorf(spec.EgressFailed, "the %s of the secret %s cannot be used: %w", source, s.Env, err).WithHint("%s", hint)
	}
	return value, nil
}

func (p *Proxy) runSecretCommand(ctx context.Context, argv []string) (string, error) {
	out, err := p.config.Run(ctx, argv, nil)
	switch exit, ran := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		return "", fmt.Errorf("it did not end within %v", programLimit)
	case ran:
		return "", fmt.Errorf("it ended with %v", exit.ProcessState)
	case err != nil:
		return "", errors.New("its program is missing, or lies where commands can write")
	}
	return oneLine(string(out))
}

func readSecretFile(path string) (string, error) {
	// O_NONBLOCK keeps a FIFO from hanging the open.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return "", failed.Err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	data, err := io.ReadAll(io.LimitReader(f, maxSecretBytes+1))
	if err != nil {
		return "", errors.New("it cannot be read")
	}
	return oneLine(string(data))
}

// oneLine drops what editors and echo put around a value.
func oneLine(text string) (string, error) {
	switch value := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); {
	case value == "":
		return "", errors.New("it is empty")
	case len(text) > maxSecretBytes || !httpguts.ValidHeaderFieldValue(value):
		return "", errors.New("it is not one line of at most 16 KiB")
	default:
		return value, nil
	}
}
