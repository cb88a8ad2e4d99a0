package signing

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"realm/shim/internal/gituser"
	"realm/spec"
	"realm/spec/profile"
)

// GitConfig returns the settings that make git inside sign through the shim,
// and with a key, sign every commit.
func GitConfig(key *Key) string {
	config := "[gpg]\n\tprogram = " + profile.Supervisor + "\n[gpg \"ssh\"]\n\tprogram = " + profile.Supervisor + "\n"
	if key != nil {
		config += "[gpg]\n\tformat = " + gituser.Quote(key.Format) + "\n[user]\n\tsigningKey = " + gituser.Quote(key.Name) + "\n[commit]\n\tgpgSign = true\n"
	}
	return config
}

// CalledByGit reports whether a program's first argument is one that git
// starts gpg or ssh-keygen with.
func CalledByGit(first string) bool {
	return first == "-Y" || strings.HasPrefix(first, "--status-fd") || strings.HasPrefix(first, "--keyid-format")
}

// Inside plays gpg or ssh-keygen for git in the sandbox, and returns the exit
// status. All but signing with the user's key is left to the real program, so a
// key that was made inside works as it would anywhere.
func Inside(args []string) int {
	// After a refusal, git's is the stderr that anyone reads: older ones drop gpg's.
	complaints := io.Writer(os.Stderr)
	if args[0] != "-Y" {
		if f, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), os.O_WRONLY|os.O_APPEND|syscall.O_NOCTTY|syscall.O_NONBLOCK, 0); err == nil {
			complaints = f
		}
	}
	status, err := play(args)
	if err != nil {
		e := spec.Classify(err, spec.IOFailed)
		fmt.Fprintf(complaints, "realm: %v\nhint: %s\n", e, e.Hint)
		return max(status, 1)
	}
	return status
}

func play(args []string) (status int, err error) {
	program, r, last := "gpg", request{Home: os.Getenv("HOME")}, args[len(args)-1]
	if args[0] == "-Y" {
		program = "ssh-keygen"
	}
	stdin := io.Reader(os.Stdin)
	switch keyAt := slices.Index(args, "-f") + 1; {
	case program == "gpg" && len(args) == 3 && args[1] == "-bsau":
		r.Format, r.Key = formatGPG, last
		r.Data, err = io.ReadAll(io.LimitReader(os.Stdin, MaxCommitBytes+1))
		stdin = io.MultiReader(bytes.NewReader(r.Data), os.Stdin)
	case len(args) > 4 && slices.Equal(args[:4], []string{"-Y", "sign", "-n", "git"}) && keyAt > 0 && keyAt < len(args):
		r.Format, r.Key = formatSSH, sshKeyName(args[keyAt])
		r.Data, err = readStart(last, MaxCommitBytes+1)
	default:
		return runReal(program, args, stdin)
	}
	if err != nil {
		return 1, err
	}
	answer, err := ask(r)
	switch {
	case answer.Refusal != nil:
		return 1, answer.Refusal
	case answer.Signature != nil && r.Format == formatSSH:
		return 0, os.WriteFile(last+".sig", answer.Signature, 0o600)
	case answer.Signature != nil:
		// Git looks for the second line.
		fmt.Fprint(os.Stderr, "[GNUPG:] BEGIN_SIGNING\n[GNUPG:] SIG_CREATED D\n")
		_, err = os.Stdout.Write(answer.Signature)
		return 0, err
	}
	if status, _ = runReal(program, args, stdin); status == 0 {
		return 0, nil
	} else if err == nil {
		return status, spec.Errorf(spec.PolicyDenied, "%.200q is not the key that the user granted, and cannot sign inside the sandbox", r.Key).
			WithHint("leave the choice of key to git's config; after changing that, the user can run `realmctl allow --sign` again")
	}
	return status, spec.Errorf(spec.PolicyDenied, "the user's signing key is outside the sandbox").
		WithHint("the user can let commits be signed by running, outside the sandbox: realmctl allow --sign")
}

// sshKeyName undoes git's copying of a literal key to a temporary file.
func sshKeyName(path string) string {
	if strings.HasPrefix(filepath.Base(path), ".git_signing_key_tmp") {
		key, _ := readStart(path, 16<<10)
		return strings.TrimSpace(string(key))
	}
	return path
}

func readStart(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}

func ask(r request) (answer reply, err error) {
	session, err := net.Dial("unix", Socket)
	if err != nil {
		return answer, err
	}
	defer session.Close()
	if err := json.NewEncoder(session).Encode(r); err != nil {
		return answer, err
	}
	err = json.NewDecoder(session).Decode(&answer)
	return answer, err
}

func runReal(program string, args []string, stdin io.Reader) (status int, err error) {
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, os.Stdout, os.Stderr
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return max(exit.ExitCode(), 1), nil
	} else if err != nil {
		return 1, spec.Errorf(spec.NotFound, "%w", err).WithHint("install %s", program)
	}
	return 0, nil
}
