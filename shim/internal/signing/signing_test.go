package signing

import (
	"bytes"
	"encoding/json"
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"realm/internal/outside"
	"realm/shim/internal/gituser"
	"realm/spec"
)

const (
	id     = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
	people = "author A Ü <a@example.com> 1700000000 +0100\ncommitter  <> 0 -0000\n"
	commit = "tree " + id + "\n" + people + "\nsubject\n"
)

var payloads = map[string]bool{
	commit:                              true,
	"tree " + id + "\n" + people + "\n": true,
	"tree " + id + id[:24] + "\nparent " + id + id[:24] + "\n" + people + "\nsha256\n":                                      true,
	"tree " + id + "\nparent " + id + "\nparent " + id + "\n" + people + "mergetag object " + id + "\n type commit\n \n\nm": true,

	"":                  false,
	"I owe you 100\n\n": false,
	"object " + id + "\ntype commit\ntag v1\ntagger A <a@example.com> 1 +0000\n\nrelease\n": false,
	"certificate version 0.1\npusher A <a@example.com> 1 +0000\n\n":                         false,
	"\n" + commit:                                false,
	commit + "\x00PK":                            false,
	"tree " + id + "\n" + people:                 false,
	"tree " + id + "\n\n" + people + "\n":        false,
	strings.Replace(commit, id, "HEAD", 1):       false,
	strings.Replace(commit, "+0100", "today", 1): false,
}

func TestIsCommit(t *testing.T) {
	for text, want := range payloads {
		if isCommit([]byte(text)) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

// echoingKey's program returns its arguments and input as the signature.
func echoingKey(t testing.TB) Key {
	home := t.TempDir()
	if err := os.WriteFile(home+"/gpg", []byte("#!/bin/sh\necho \"$@\"; exec /bin/cat"), 0o755); err != nil {
		t.Fatal(err)
	}
	config := gituser.Settings{User: gituser.User{Name: "A", Email: "a@example.com"}, Signing: gituser.Signing{GPGProgram: home + "/gpg"}}
	return NewKey(config, outside.Runner{Env: map[string]string{"GNUPGHOME": home}}, home)
}

func put(t testing.TB, s *Server, text []byte) (answer reply) {
	ours, theirs := net.Pipe()
	go s.Serve(t.Context(), theirs)
	go func() { _, _ = ours.Write(text) }()
	_ = json.NewDecoder(ours).Decode(&answer)
	return answer
}

func asking(key, data string) []byte {
	text, _ := json.Marshal(request{Format: formatGPG, Key: key, Data: []byte(data)})
	return text
}

func TestServerSignsOnlyCommitsWithItsOwnKey(t *testing.T) {
	const own = "A <a@example.com>"
	s := &Server{Key: echoingKey(t), Record: func(*spec.Error) error { return nil }}
	if got := put(t, s, asking(own, commit)); string(got.Signature) != "--status-fd=2 -bsau "+own+"\n"+commit {
		t.Errorf("got %+v", got)
	}
	for data, code := range map[string]spec.Code{"a letter": spec.PolicyDenied, commit + strings.Repeat("x", MaxCommitBytes): spec.LimitExceeded} {
		if got := put(t, s, asking(own, data)); got.Signature != nil || got.Refusal == nil || got.Refusal.Code != code {
			t.Errorf("%.20q: got %+v", data, got)
		}
	}
	if got := put(t, s, asking("B", commit)); got.Signature != nil || got.Refusal != nil {
		t.Errorf("another key: got %+v", got)
	}
	s.Record = func(*spec.Error) error { return errors.New("the log is full") }
	if got := put(t, s, asking(own, commit)); got.Signature != nil {
		t.Error("it signed with no audit line")
	}
}

func TestAKeyThatCommandsCanWriteIsNotUsed(t *testing.T) {
	workspace := t.TempDir()
	if err := os.WriteFile(workspace+"/key", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, signing := range []gituser.Signing{{Format: formatSSH, Key: workspace + "/key"}, {Key: "A"}} {
		key := NewKey(gituser.Settings{Signing: signing}, outside.Runner{Env: map[string]string{"GNUPGHOME": workspace}}, "")
		if key.usable() != nil || key.RunBy(outside.Runner{Env: key.user.Env, Writable: []string{workspace}}).usable() == nil {
			t.Errorf("%+v: want it usable only until commands can write there", signing)
		}
	}
}

// FuzzCommit requires that nothing passes which git would take for another
// kind of object, or which lacks a commit's first headers.
func FuzzCommit(f *testing.F) {
	for text := range payloads {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		header, _, _ := bytes.Cut(data, []byte("\n\n"))
		if isCommit(data) && (!bytes.HasPrefix(data, []byte("tree ")) || !bytes.Contains(header, []byte("\nauthor ")) ||
			!bytes.Contains(header, []byte("\ncommitter ")) || bytes.Contains(data, []byte{0})) {
			t.Fatalf("passed %q", data)
		}
	})
}
