package signing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"realm/internal/outside"
	"realm/shim/internal/gituser"
	"realm/spec"
)

// The values of git's gpg.format that can be signed in.
const (
	formatGPG = "openpgp"
	formatSSH = "ssh"
)

// Key is the one key that the user's git signs with, and the way to use it.
type Key struct {
	// Format and Name are git's gpg.format and user.signingKey.
	Format, Name string

	program string
	user    outside.Runner
	// scratch is a folder that commands cannot see.
	scratch string
}

// NewKey chooses the key as git does.
func NewKey(config gituser.Settings, user outside.Runner, scratch string) Key {
	k := Key{Format: cmp.Or(config.Signing.Format, formatGPG), Name: config.Signing.Key, user: user, scratch: scratch}
	if k.Format == formatSSH {
		k.program = cmp.Or(config.Signing.SSHProgram, "ssh-keygen")
		return k
	}
	k.program = cmp.Or(config.Signing.GPGProgram, "gpg")
	if k.Name == "" && config.Email != "" {
		k.Name = strings.TrimSpace(config.Name + " <" + config.Email + ">")
	}
	return k
}

func (k Key) String() string {
	if k.Format == formatSSH {
		return "the SSH key " + k.Name
	}
	return "the GPG key " + k.Name
}

// Distrusts reports whether the key takes nothing from exactly these folders.
func (k Key) Distrusts(writable []string) bool { return slices.Equal(k.user.Writable, writable) }

// RunBy returns the same key, for use in another environment.
func (k Key) RunBy(user outside.Runner) Key {
	k.user = user
	return k
}

// Check says why the key cannot sign, as far as that shows without signing.
func (k Key) Check(ctx context.Context) error {
	err := k.usable()
	// Another program than gpg need not know the question.
	if err == nil && k.program == "gpg" {
		_, err = k.user.Run(ctx, []string{"gpg", "--list-secret-keys", "--", k.Name}, nil)
	}
	if err != nil {
		return spec.Errorf(spec.NotFound, "there is no key to sign with: %w", err).
			WithHint("set user.signingKey and gpg.format so that `git commit -S` works outside the sandbox, then run `realmctl allow --sign`")
	}
	return nil
}

func (k Key) usable() error {
	switch _, literal := literalKey(k.Name); {
	case k.Format != formatGPG && k.Format != formatSSH:
		return fmt.Errorf("gpg.format is %.20q, and only openpgp and ssh are supported", k.Format)
	case k.Name == "":
		return errors.New("git's user.signingKey is not set")
	case k.Format == formatGPG && !k.user.Trusts(cmp.Or(k.user.Getenv("GNUPGHOME"), k.user.Getenv("HOME")+"/.gnupg")+"/gpg.conf"):
		// gpg runs the programs that its config names.
		return errors.New("commands can write gpg's home or config")
	case k.Format == formatGPG || literal:
		return nil
	case !k.user.Trusts(k.path(k.user.Getenv("HOME"))):
		return fmt.Errorf("%s is a relative path, or lies where commands can write", k.Name)
	}
	_, err := os.Stat(k.path(k.user.Getenv("HOME")))
	return err
}

// literalKey returns the public key that user.signingKey holds in place of a path.
func literalKey(name string) (string, bool) {
	key, marked := strings.CutPrefix(name, "key::")
	return strings.TrimSpace(key), marked || strings.HasPrefix(name, "ssh-")
}

func (k Key) path(home string) string {
	if rest, ok := strings.CutPrefix(k.Name, "~/"); ok {
		return filepath.Join(home, rest)
	}
	return k.Name
}

// asked reports whether a request from inside is for this key.
func (k Key) asked(r request) bool {
	if r.Format == formatSSH && k.Format == formatSSH {
		if key, ok := literalKey(k.Name); ok {
			return r.Key == key
		}
		return r.Key == k.Name || r.Key == k.path(r.Home)
	}
	return r.Format == k.Format && r.Key == k.Name
}

// sign gives the program the arguments that git would, so that one which
// stands in for gpg or ssh-keygen works too. None of them comes from inside.
func (k Key) sign(ctx context.Context, commit []byte) ([]byte, error) {
	if err := k.usable(); err != nil {
		return nil, err
	}
	if k.Format == formatGPG {
		return k.user.Run(ctx, []string{k.program, "--status-fd=2", "-bsau", k.Name}, commit)
	}
	dir, err := os.MkdirTemp(k.scratch, "sign-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	keyFile, commitFile := k.path(k.user.Getenv("HOME")), dir+"/commit"
	if key, ok := literalKey(k.Name); ok {
		keyFile = dir + "/key.pub"
		err = os.WriteFile(keyFile, []byte(key+"\n"), 0o600)
	}
	if err := errors.Join(err, os.WriteFile(commitFile, commit, 0o600)); err != nil {
		return nil, err
	}
	if _, err := k.user.Run(ctx, []string{k.program, "-Y", "sign", "-n", "git", "-f", keyFile, commitFile}, nil); err != nil {
		return nil, err
	}
	return os.ReadFile(commitFile + ".sig")
}
