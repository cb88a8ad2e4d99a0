// Package sessiontest makes real sessions for unit tests. They have a workspace,
// a guard, a history and an audit log, but no container, and so need no root.
package sessiontest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"realm/shim/internal/audit"
	"realm/shim/internal/session"
	"realm/shim/internal/statedir"
	"realm/shim/tool"
	"realm/spec"
)

// Session is a session and the files that it was made from. Do not call its
// Start, which would run the test's own program as a container's init; see Fail.
type Session struct {
	*session.Session
	PolicyPath string
	t          *testing.T
}

// Unbound returns a session on an empty workspace. policy holds members of the
// policy's JSON object, such as `"mode": "advisory"`.
func Unbound(t *testing.T, policy ...string) *Session {
	// Each change of state is logged, which would bury a failure.
	logrus.SetLevel(logrus.WarnLevel)
	top := spec.Resolve(t.TempDir())
	t.Setenv("HOME", top+"/home")
	dir := statedir.Dir(top + "/state")
	s := &Session{session.New(dir, top+"/work", "", 0o022), top + "/config/policy.json", t}
	s.must(errors.Join(os.Mkdir(s.Root, 0o755), os.Mkdir(top+"/home", 0o700), os.Mkdir(top+"/config", 0o700), dir.Prepare()))
	s.WritePolicy(policy...)
	lock, err := dir.TryLock(s.Key)
	s.must(err)
	s.must(statedir.SetHolder(lock, os.Getpid()))
	t.Cleanup(func() {
		s.Destroy("the test has ended")
		lock.Close()
	})
	return s
}

// New is Unbound, then Create. The session is persistent, and stays in the connecting state.
func New(t *testing.T, policy ...string) *Session {
	s := Unbound(t, policy...)
	s.must(s.Create(session.Request{PolicyPath: s.PolicyPath, Persistent: true}))
	return s
}

func (s *Session) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// WritePolicy replaces the policy file. It grants the workspace, and waits for no container.
func (s *Session) WritePolicy(members ...string) {
	members = append(members, `"toolQueueMs": 0`, `"workspaceRoots": [`+strconv.Quote(s.Root)+`]`)
	s.must(os.WriteFile(s.PolicyPath, fmt.Appendf(nil, "{%s}", strings.Join(members, ", ")), 0o600))
}

// Fail brings the session to the error state, and returns the cause. The
// workspace is away for that moment, so the start ends before it makes a container.
func (s *Session) Fail() error {
	s.must(os.Rename(s.Root, s.Root+".away"))
	err := s.Start(s.t.Context())
	s.must(os.Rename(s.Root+".away", s.Root))
	return err
}

// Write makes a file in the workspace as the user would, with its folders.
func (s *Session) Write(name, content string) {
	path := filepath.Join(s.Root, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o755))
	s.must(os.WriteFile(path, []byte(content), 0o644))
}

// Read returns the content of a file in the workspace, or "" if there is none.
func (s *Session) Read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.Root, name))
	return string(data)
}

// Lines returns the audit log's lines about calls.
func (s *Session) Lines() (lines []tool.AuditLine) {
	s.must(audit.Place{Dir: s.Dir.Audit(), Key: s.Key}.Read(new(audit.Cursor), func(line tool.AuditLine) error {
		if line.CallID != "" {
			lines = append(lines, line)
		}
		return nil
	}))
	return lines
}

// Outcomes words Lines as in "admission refused NOT_FOUND, result refused NOT_FOUND".
func (s *Session) Outcomes() string {
	var words []string
	for _, line := range s.Lines() {
		words = append(words, strings.TrimSpace(fmt.Sprint(line.Phase, " ", line.Outcome, " ", line.Code)))
	}
	return strings.Join(words, ", ")
}

// BreakLog makes every further audit line fail, for root too.
func (s *Session) BreakLog() {
	s.must(os.RemoveAll(s.Dir.Audit()))
	s.must(os.WriteFile(s.Dir.Audit(), nil, 0o600))
}
