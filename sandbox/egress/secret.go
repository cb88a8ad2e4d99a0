package egress

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/net/http/httpguts"

	"realm/spec"
)

const maxSecretBytes = 16 << 10

// readSecret reads a header's value for each request, so that a key can be
// rotated. Its errors go to the command, so they hold no path and no content.
func readSecret(path string) (string, error) {
	unusable := func(problem any) error {
		return spec.Errorf(spec.EgressFailed, "this host's inject file cannot be used: %v", problem).
			WithHint("have the user put the header's value on one line in the file that the policy names")
	}
	// O_NONBLOCK keeps a FIFO from hanging the open.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return "", unusable(failed.Err)
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", unusable("it is not a regular file")
	}
	data, err := io.ReadAll(io.LimitReader(f, maxSecretBytes+1))
	value := strings.TrimSpace(string(data))
	if err != nil || len(data) > maxSecretBytes || value == "" || !httpguts.ValidHeaderFieldValue(value) {
		return "", unusable("it is not one line of at most 16 KiB")
	}
	return value, nil
}
