package integration

import (
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

func temporaryFiles(r *rig.Rig) []string {
	found, _ := filepath.Glob(r.Workspace + "/.*.realm-tmp-*")
	return found
}

// stallWrite leaves a write of f with half of its content delivered.
func stallWrite(r *rig.Rig) *exec.Cmd {
	writer := r.Command("realmctl", "write", "f")
	stdin, err := writer.StdinPipe()
	rig.Must(r.T, err)
	r.Start(writer)
	_, err = io.WriteString(stdin, "half")
	rig.Must(r.T, err)
	rig.Eventually(r.T, "half is written", func() bool {
		for _, temp := range temporaryFiles(r) {
			if content, _ := os.ReadFile(temp); string(content) == "half" {
				return true
			}
		}
		return false
	})
	return writer
}

func TestFilesALockDiesWithItsClient(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("f", "old")
		writer := stallWrite(r)
		r.Feed("other", "write", "./f").Refused(spec.LockConflict)
		r.Ctl("remove", "f").Refused(spec.LockConflict)
		r.Feed("other", "write", "g").OK()
		r.Ctl("read", "f").Prints("old")

		rig.Must(t, writer.Process.Kill())
		rig.Eventually(t, "the temporary file is gone", func() bool { return len(temporaryFiles(r)) == 0 })
		wantFile(r, "f", "old")
		r.Feed("new", "write", "f").OK()
	})
}

func TestFilesAWriteCutShortLeavesNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("f", "old")
		writer := stallWrite(r)
		r.Ctl("down").OK()
		if err := writer.Wait(); err == nil || len(temporaryFiles(r)) > 0 {
			t.Errorf("after down, the write gave %v and left %v", err, temporaryFiles(r))
		}

		writer = stallWrite(r)
		shim := r.Status().ShimPid
		rig.Must(t, syscall.Kill(shim, syscall.SIGKILL))
		rig.Eventually(t, "the shim is dead", func() bool { return !rig.Alive(shim) })
		if err := writer.Wait(); err == nil || len(temporaryFiles(r)) != 1 {
			t.Fatalf("after the kill, the write gave %v and left %v", err, temporaryFiles(r))
		}
		r.Ctl("up").OK()
		r.Host(`ls -A . "$1"/writes | grep -v :`, r.State).Prints("f")
		wantFile(r, "f", "old")
	})
}

func openFileClient(r *rig.Rig) *client.Client {
	c, err := r.Target().Open(context.Background(), client.Lingering)
	rig.Must(r.T, err)
	r.T.Cleanup(func() { c.Close() })
	return c
}

func TestFilesConcurrentWritersLoseNoUpdate(t *testing.T) {
	r, ctx := rig.New(t, os.Geteuid()), context.Background()
	const writers = 6
	each := rig.Count(10, 200)
	r.Write("counter", "0")
	r.Write("edited", "|")
	var running sync.WaitGroup
	var conflicts [writers]int
	// Two writers share each client.
	clients := []*client.Client{openFileClient(r), openFileClient(r), openFileClient(r)}
	for i := range writers {
		c := clients[i/2]
		increment := func() error {
			var read tool.ReadResult
			if err := c.Call(ctx, client.Request{Tool: "read", Params: tool.ReadParams{Path: "counter"}}, &read); err != nil {
				return err
			}
			n, _ := strconv.Atoi(read.Content)
			return c.Call(ctx, client.Request{Tool: "write", Params: tool.WriteParams{Path: "counter", Content: new(strconv.Itoa(n + 1)), IfMatchSHA256: read.SHA256}}, nil)
		}
		extend := func() error {
			return c.Call(ctx, client.Request{Tool: "edit", Params: tool.EditParams{Path: "edited", Edits: []tool.Replacement{{Old: "|", New: "x|"}}}}, nil)
		}
		running.Go(func() {
			for range each {
				for _, update := range []func() error{increment, extend} {
					err := update()
					for ; spec.CodeOf(err) == spec.LockConflict; err = update() {
						conflicts[i]++
					}
					if err != nil {
						t.Error(err)
						return
					}
				}
			}
		})
	}
	running.Wait()
	wantFile(r, "counter", strconv.Itoa(writers*each))
	wantFile(r, "edited", strings.Repeat("x", writers*each)+"|")
	if conflicts == [writers]int{} {
		t.Error("the writers never met")
	}
}

func TestFilesBadParameters(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	r.Write("f", "old")
	c := openFileClient(r)
	for _, call := range []string{
		`read {}`, `read {"path":"f","maxBytes":-1}`, `read {"path":"f","startLine":3,"endLine":2}`, `read {"path":"f\u0000"}`,
		`list {"depth":65}`, `search {}`, `search {"glob":"["}`, `remove {}`, `remove {"path":"f","force":true}`,
		`write {"path":"f"}`, `write {"path":"f","content":"!","encoding":"base64"}`, `write {"path":"f","content":"","encoding":"hex"}`,
		`write {"path":"f","content":"","ifMatchSha256":"abc"}`,
		`edit {"path":"f"}`, `edit {"path":"f","edits":[{"old":"old"}]}`, `edit {"path":"f","edits":[{"old":"","new":"x"}]}`,
	} {
		name, params, _ := strings.Cut(call, " ")
		if err := c.Call(context.Background(), client.Request{Tool: name, Params: json.RawMessage(params)}, nil); spec.CodeOf(err) != spec.SchemaInvalid {
			t.Errorf("%s: %v", call, err)
		}
	}
	wantFile(r, "f", "old")
}

func TestFilesContentStaysOutOfTheLogs(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	const content, name = "quince-marmalade", "pantry.txt"
	r.Write(".env", content)
	r.Feed(content+" "+content, "write", name).OK()
	r.Feed(content, "write", ".env").Fails()
	r.Ctl("read", name).Says(content)
	r.Ctl("read", name, "--json").Says(content)
	r.Ctl("search", "-e", content).Says(content)
	r.Ctl("search", "-e", "("+content).Fails()
	r.Ctl("edit", name, "--old", content, "--new", content+"!").Refused(spec.EditAmbiguous)
	r.Ctl("edit", name, "--old", content+"?", "--new", content).Refused(spec.EditNoMatch)
	r.Ctl("edit", name, "--old", content, "--new", content+"!", "--all").OK()
	r.Inside("cat " + name + " # " + content).Says(content)
	r.Feed(content, "exec", "--", "cat").Says(content)
	c := openFileClient(r)
	for _, params := range []string{`{"path":"g","content":"C"}`, `{"path":"g","content":["C"]}`, `{"path":"g","content":"C","encoding":"base64"}`, `{"content":"C`} {
		_ = c.Call(context.Background(), client.Request{Tool: "write", Params: json.RawMessage(strings.Replace(params, "C", content, 1))}, nil)
	}
	r.Ctl("down").OK()

	var logs strings.Builder
	for _, folder := range []string{"audit", "log", "writes"} {
		rig.Must(t, filepath.WalkDir(filepath.Join(r.State, folder), func(path string, e fs.DirEntry, err error) error {
			if err == nil && e.Type().IsRegular() {
				logs.WriteString(r.Read(path))
			}
			return err
		}))
	}
	// realmctl edit sends its text in base64, of which this is the start.
	if strings.Contains(logs.String(), content) || strings.Contains(logs.String(), "cXVpbmNlLW1h") {
		t.Errorf("the logs hold content:\n%s", &logs)
	}
	for _, want := range []string{name, sha256Of(content + " " + content), string(spec.EditAmbiguous)} {
		if !strings.Contains(logs.String(), want) {
			t.Errorf("the logs do not hold %q:\n%s", want, &logs)
		}
	}
}
