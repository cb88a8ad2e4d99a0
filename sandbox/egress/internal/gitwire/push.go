package gitwire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// MaxCommandBytes bounds the list of refs in one push: about 30,000.
const MaxCommandBytes = 4 << 20

// maxPacket is the longest pkt-line, with its four digits of length.
const maxPacket = 65520

// Command is one change of a ref.
type Command struct {
	UnsafeRef string
	Deletes   bool
}

// Commands is what a push asks for. git's probe before a large push has none.
type Commands struct {
	List         []Command
	capabilities []string
}

var errMalformed = errors.New("its list of refs is malformed, or over 4 MiB")

// ReadCommands reads the start of a Push, and leaves its body to be read again.
// It refuses every form in which the server could learn of a change that is
// not in the list.
func ReadCommands(r *http.Request) (c Commands, err error) {
	if len(r.Header["Content-Encoding"]) > 0 {
		return c, errors.New("it is compressed")
	}
	body, restore := peek(r)
	defer restore()
	for {
		packet, err := readPacket(body)
		if err != nil {
			return c, errMalformed
		} else if packet == nil {
			break
		}
		// git takes capabilities from any line, not only from the first.
		line, capabilities, _ := strings.Cut(strings.TrimSuffix(string(packet), "\n"), "\x00")
		c.capabilities = append(c.capabilities, strings.Fields(capabilities)...)
		switch fields := strings.SplitN(line, " ", 3); {
		case len(fields) == 2 && fields[0] == "shallow" && isObjectID(fields[1]):
		case len(fields) == 3 && isObjectID(fields[0]) && isObjectID(fields[1]):
			c.List = append(c.List, Command{UnsafeRef: fields[2], Deletes: strings.Trim(fields[1], "0") == ""})
		case line == "push-cert":
			return c, errors.New("it is a signed push")
		default:
			return c, errMalformed
		}
	}
	// A push option can tell a forge to merge the branch into another, which the list of refs would not show.
	if slices.ContainsFunc(c.capabilities, func(name string) bool { return strings.HasPrefix(name, "push-options") }) {
		return c, errors.New("it has push options")
	}
	return c, nil
}

func isObjectID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// readPacket returns nil for a flush.
func readPacket(r io.Reader) ([]byte, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	length, err := strconv.ParseUint(string(head[:]), 16, 16)
	if err == nil && length == 0 {
		return nil, nil
	} else if err != nil || length <= 4 || length > maxPacket {
		return nil, errMalformed
	}
	packet := make([]byte, length-4)
	_, err = io.ReadFull(r, packet)
	return packet, err
}

// Report returns the answer that makes git show each ref as rejected, with its
// reason, or nil if the client did not ask for one.
func (c Commands) Report(reason func(Command) string) []byte {
	if !slices.Contains(c.capabilities, "report-status") && !slices.Contains(c.capabilities, "report-status-v2") {
		return nil
	}
	var report, banded bytes.Buffer
	writePacket(&report, "unpack ok\n")
	for _, command := range c.List {
		writePacket(&report, fmt.Sprintf("ng %.4096s %.4096s\n", command.UnsafeRef, reason(command)))
	}
	report.WriteString("0000")
	if !slices.Contains(c.capabilities, "side-band-64k") {
		return report.Bytes()
	}
	for report.Len() > 0 {
		writePacket(&banded, "\x01"+string(report.Next(maxPacket-5)))
	}
	return append(banded.Bytes(), "0000"...)
}

func writePacket(w *bytes.Buffer, payload string) { fmt.Fprintf(w, "%04x%s", len(payload)+4, payload) }
