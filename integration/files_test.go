package integration

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

func sha256Of(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func wantFile(r *rig.Rig, path, want string) {
	r.T.Helper()
	if got := r.Read(path); got != want {
		r.T.Fatalf("%s holds %.200q, want %.200q", path, got, want)
	}
}

func TestFilesRoundTrip(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		// Several times what one message can hold.
		large := make([]byte, rig.Count(12<<20, 300<<20))
		_, _ = rand.NewChaCha8([32]byte{}).Read(large)
		for name, content := range map[string]string{"empty": "", "a b/ü/-text": "é\r\nno newline", "binary": "\x00\xff\x1b[2J", "large": string(large)} {
			var wrote tool.WriteResult
			r.Feed(content, "write", "--json", name).OK().JSON(&wrote)
			if wrote.SHA256 != sha256Of(content) || wrote.Bytes != int64(len(content)) || !wrote.Created || wrote.Warning != "" {
				t.Errorf("write %s: %+v", name, wrote)
			}
			wantFile(r, name, content)
			if r.Ctl("read", name).OK().Stdout != content {
				t.Errorf("read %s differs", name)
			}
			var read tool.ReadResult
			r.Ctl("read", "--json", name).OK().JSON(&read)
			part, err := read.Encoding.Decode(read.Content)
			if err != nil || string(part) != content[:min(len(content), tool.DefaultReadBytes)] || read.SHA256 != wrote.SHA256 || read.Truncated != (name == "large") {
				t.Errorf("read --json %s: %.200v, %v", name, read, err)
			}
		}
		r.Host("realmctl read large | head -c 3 | wc -c").Prints("3")
		r.Inside("cat 'a b/ü/-text'").Prints("é\r\nno newline")

		r.Write("lines", "one\ntwo\nthrée\n")
		r.Ctl("read", "lines", "--start-line", "2", "--end-line", "2").Prints("two")
		r.Ctl("read", "lines", "--start-line", "3", "--max-bytes", "4", "--json").Says(`"content":"thr"`, `"truncated":true`, `"lines":3`)
		r.Ctl("read", "no/such", "--json").OK().Says(`"status":"absent"`)
		r.Ctl("read", "no/such").Exits(1).Refused(spec.NotFound)
		r.Host("realmctl write lines < .").Refused(spec.IOFailed)
		r.Host("realmctl read lines | realmctl write lines").OK()
		wantFile(r, "lines", "one\ntwo\nthrée\n")
	})
}

func TestFilesPathsAreReadAsAShellWould(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Write("top", "top")
		r.Write("sub/f", "below")
		r.Host(`ln -s "$PWD" ../alias && realmctl up`).OK()
		r.Dir = r.Path("sub")
		r.Ctl("read", "f").Prints("below")
		r.Ctl("read", "../top").Prints("top")
		r.Ctl("read", r.Path("top")).Prints("top")
		r.Ctl("read", r.Home+"/alias/sub/f").Prints("below")
		r.Ctl("list").Prints("f")
		r.Ctl("search", "..", "-e", "top|below").Prints("f:1:below\n../top:1:top")
		r.Feed("x", "write", "\xff").Refused(spec.SchemaInvalid)
		r.Ctl("remove", "-r", "").Exits(2)
		r.Ctl("remove", "-r", ".").Refused(spec.SchemaInvalid)
	})
}

func TestFilesRefusals(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write(r.Workspace+"-other/f", "secret")
		r.Write("app/.env", "secret")
		r.Host(`git init -q && mkdir .vscode && echo x > .vscode/tasks.json && ln -s ../project-other out && ln -s app/.env soft && ln app/.env hard && mkfifo fifo`).OK()
		for path, code := range map[string]spec.Code{
			"../project-other/f": spec.PathEscape, r.Workspace + "-other/f": spec.PathEscape, "out/f": spec.PathEscape,
			"app/.env": spec.CredentialPathDenied, "hard": spec.CredentialPathDenied,
		} {
			r.Host(`cat "$1"`, path).Prints("secret")
			r.Ctl("read", path).Exits(1).Refused(code).Omits("secret")
			r.Ctl("search", path, "-e", "s").Refused(code)
			r.Feed("x", "write", path).Refused(code)
			r.Ctl("edit", path, "--old", "s", "--new", "x").Refused(code)
			r.Ctl("remove", path).Refused(code)
			wantFile(r, path, "secret")
		}
		r.Ctl("read", "soft").Refused(spec.CredentialPathDenied)
		r.Feed("x", "write", "soft").Refused(spec.PathEscape)
		r.Ctl("search", "-e", "secret").Prints("")
		r.Ctl("remove", "-r", "app").Refused(spec.CredentialPathDenied)
		r.Ctl("read", "fifo").Refused(spec.WrongFileType)
		r.Feed("x", "write", "new/").Refused(spec.WrongFileType)

		for _, path := range []string{".git/config", ".vscode/tasks.json"} {
			before := r.Ctl("read", path).OK().Stdout
			r.Feed("x", "write", path).Refused(spec.ProtectedPathDenied)
			r.Ctl("remove", path).Refused(spec.ProtectedPathDenied)
			wantFile(r, path, before)
		}
		r.Feed("x", "write", ".git/hooks/pre-commit").Refused(spec.ProtectedPathDenied)
		r.Ctl("remove", "-r", ".git").Refused(spec.ProtectedPathDenied)
		if r.Exists(".git/hooks/pre-commit") || !r.Exists(".git/HEAD") {
			t.Error("a refused call changed the repository")
		}
	})
}

func TestFilesEditListSearchRemove(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const before = "a = 1\r\nb = 1\r\n\xff"
		r.Write("src/deep/f", before)
		r.Ctl("edit", "src/deep/f", "--old", "= 1", "--new", "x").Refused(spec.EditAmbiguous).Says("lines 1 and 2")
		r.Ctl("edit", "src/deep/f", "--old", "a", "--new", "x", "--old", "1\nb", "--new", "x").Refused(spec.EditNoMatch).Says("edit 2", `\r\n`)
		r.Ctl("edit", "src/deep/f", "--old", "a", "--new", "x", "--if-match", sha256Of("")).Refused(spec.LockConflict)
		r.Feed("x", "write", "src/deep/f", "--if-match", sha256Of("")).Refused(spec.LockConflict)
		r.Feed("x", "write", "src/deep/f", "--if-match", "").Exits(2)
		r.Ctl("edit", "absent", "--old", "a", "--new", "x").Refused(spec.NotFound)
		wantFile(r, "src/deep/f", before)
		r.Ctl("edit", "src/deep/f", "--old", "b = 1", "--new", "b = 2,3", "--old", "\xff", "--new", "", "--if-match", sha256Of(before)).OK()
		r.Ctl("edit", "src/deep/f", "--old", " = ", "--new", "=", "--all", "--json").Says(`"replacements":2`)
		wantFile(r, "src/deep/f", "a=1\r\nb=2,3\r\n")

		r.Write("src/\x1b[2J", "B=\x1b[2J")
		r.Write("node_modules/m/f", "b=")
		r.Host("ln -s / src/link").OK()
		r.Ctl("list", "src").Prints("\\x1b[2J\ndeep/\nlink -> /")
		r.Ctl("list", "src", "--depth", "9").Prints("\\x1b[2J\ndeep/\ndeep/f\nlink -> /")
		r.Ctl("search", "--pattern", "^b=", "-i").Prints("src/\\x1b[2J:1:B=\\x1b[2J\nsrc/deep/f:2:b=2,3")
		r.Ctl("search", "--glob", "f", "--all").Prints("node_modules/m/f\nsrc/deep/f")
		r.Ctl("search", "--pattern", "(").Refused(spec.SchemaInvalid)
		r.Ctl("search", "--glob", strings.Repeat("{*,?}", 11)).Refused(spec.LimitExceeded)
		// script lends it a terminal.
		r.Host(`script -qec 'realmctl read src/?\[2J' /dev/null`).Prints(`B=\x1b[2J`)

		r.Write("node_modules/m/test.pem", "PRIVATE KEY")
		r.Host("git init -q src/clone").OK()
		r.Inside("git -C src/clone config alias.x y").Fails()
		r.Ctl("remove", "src").Refused(spec.WrongFileType)
		r.Ctl("remove", "src/link/").Prints("removed src/link")
		r.Ctl("remove", "-r", "src").OK()
		r.Ctl("remove", "-r", "node_modules").OK()
		r.Inside("ls -A").Prints("")
		r.Ctl("remove", "src", "--json").OK().Says(`"status":"absent"`)
		if left, _ := os.ReadDir(r.Workspace); len(left) > 0 {
			t.Errorf("left: %v", left)
		}
	})
}

func TestFilesModeAndOwner(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		want := func(path string, mode uint32, uid, gid int) {
			t.Helper()
			var st syscall.Stat_t
			rig.Must(t, syscall.Stat(r.Path(path), &st))
			if st.Mode&0o7777 != mode || int(st.Uid) != uid || int(st.Gid) != gid {
				t.Errorf("%s is %o %d:%d, want %o %d:%d", path, st.Mode&0o7777, st.Uid, st.Gid, mode, uid, gid)
			}
		}
		uid, gid := r.UID, r.GID
		if r.IsRoot() {
			// Root works in another user's folder.
			uid, gid = rig.OrdinaryID, rig.OrdinaryID
			rig.Must(t, os.Chown(r.Workspace, uid, gid))
		}
		r.Host("umask 027 && echo new | realmctl write a/f && echo old > kept && chmod 751 kept && echo new | realmctl write kept").OK()
		want("a", 0o750, uid, gid)
		want("a/f", 0o640, uid, gid)
		want("kept", 0o751, r.UID, r.GID)
		r.Inside("echo more >> a/f").OK()

		if os.Geteuid() == 0 && !r.IsRoot() {
			rig.Must(t, os.Chown(r.Write("foreign", "old"), 0, 0))
			r.Feed("new", "write", "foreign").Refused(spec.WriteNotAtomic)
			wantFile(r, "foreign", "old")
		}
	})
}

func TestFilesGate(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for _, mode := range []spec.Mode{spec.FailClosed, spec.Advisory} {
			r.SetPolicy(map[string]any{"mode": mode})
			r.Feed("old", "write", "f").OK().Omits("warning")
			rig.Must(t, syscall.Kill(rig.Descendants(r.Status().ShimPid)[0], syscall.SIGKILL))
			rig.Eventually(t, "the state is error", func() bool { return r.Status().State == tool.Error })

			r.Ctl("read", "f").Prints("old")
			r.Ctl("list").Prints("f")
			r.Feed("x", "write", ".env").Fails()
			for _, args := range [][]string{{"edit", "f", "--old", "old", "--new", "new"}, {"write", "f"}, {"remove", "f"}} {
				if result := r.Feed("new", args...); mode == spec.Advisory {
					result.OK().Says("realmctl: warning: ", "advisory")
				} else {
					result.Refused(spec.RealmNotActive)
					wantFile(r, "f", "old")
				}
			}
			if r.Exists("f") == (mode == spec.Advisory) {
				t.Errorf("under %s, f exists: %v", mode, r.Exists("f"))
			}
			r.Ctl("down").OK()
		}
	})
}
