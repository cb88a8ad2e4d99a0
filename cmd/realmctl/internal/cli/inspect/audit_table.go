package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// auditTable prints a row when a call's result comes. Its columns have fixed
// widths, since the log may be followed.
type auditTable struct {
	begun bool
	// open holds one session's admissions that have no result yet.
	open []tool.AuditLine
}

func (t *auditTable) add(line tool.AuditLine) {
	if len(t.open) > 0 && t.open[0].SessionID != line.SessionID {
		t.abandon("")
	}
	if line.Phase == tool.PhaseAdmission {
		t.open = append(t.open, line)
		return
	}
	if i := slices.IndexFunc(t.open, func(l tool.AuditLine) bool { return l.CallID == line.CallID }); i >= 0 {
		detail := map[string]any{}
		maps.Copy(detail, t.open[i].Detail)
		maps.Copy(detail, line.Detail)
		line.At, line.Detail = t.open[i].At, detail
		t.open = slices.Delete(t.open, i, i+1)
	}
	outcome := cmp.Or(string(line.Code), line.Outcome)
	if code, ok := line.Detail["exitCode"]; ok && line.Code == "" {
		outcome = fmt.Sprint("exit ", code)
	}
	t.row(line, outcome)
}

// abandon prints the calls that have no result.
func (t *auditTable) abandon(liveSession string) {
	for _, line := range t.open {
		if line.SessionID == liveSession {
			t.row(line, "running")
		} else {
			t.row(line, "outcome unknown")
		}
	}
	t.open = nil
}

func (t *auditTable) row(line tool.AuditLine, outcome string) {
	const format = "%-19s  %-6s  %-8s  %-22s  %s"
	if !t.begun {
		t.begun = true
		base.Say(format, "TIME", "CLIENT", "TOOL", "OUTCOME", "WHAT")
	}
	base.Say(format, line.At.Local().Format(time.DateTime), cmp.Or(line.Client, "-"), line.Tool, outcome, subject(line))
}

// subject returns the WHAT column for a line: the command, path or host that the call was about.
func subject(line tool.AuditLine) string {
	var words []string
	if argv, ok := line.Detail["argv"].([]any); ok {
		for _, arg := range argv {
			word := fmt.Sprint(arg)
			if size, _, isDigest := strings.Cut(word, ", sha256 "); isDigest {
				word = size + "]"
			} else if word == "" || strings.ContainsAny(word, " \"'") {
				word = strconv.Quote(word)
			}
			words = append(words, word)
		}
	}
	if size, ok := line.Detail["scriptBytes"]; ok {
		words = append(words, fmt.Sprintf("[script of %.0f bytes]", size))
	}
	for _, key := range []string{"path", "target"} {
		if value, ok := line.Detail[key]; ok {
			words = append(words, fmt.Sprint(value))
		}
	}
	return cmp.Or(strings.Join(words, " "), line.Reason)
}

func errAuditBroken(target client.Target) error {
	return spec.Errorf(spec.AuditBroken, "the audit log of %s is not as it was written", target)
}
