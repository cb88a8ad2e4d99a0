package integration

import (
	"fmt"
	"os"
	"testing"

	"realm/integration/internal/rig"
)

func TestRealProjectsBuildAndRun(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("go/go.mod", "module example.com/hello\n\ngo 1.20\n")
		r.Write("go/main.go", "package main\n\nfunc main() { println(\"from go\") }\n")
		r.Write("main.c", "#include <stdio.h>\nint main(void) { puts(\"from c\"); }\n")
		r.Write("pool.py", "from multiprocessing import Pool\nif __name__ == '__main__':\n    print(sum(Pool(4).map(abs, range(-5, 0))))\n")
		r.SetPolicy(goPolicy(r))
		r.Inside("cd go && go build && ./hello").OK().Says("from go")
		r.Inside("cc main.c && ./a.out").Prints("from c")
		r.Inside("python3 pool.py").Prints("15")
		r.Host("stat -c %u:%g a.out go/hello | uniq").Prints(fmt.Sprintf("%d:%d", r.UID, r.GID))
	})
}

// goPolicy shows Go inside, wherever this host keeps it.
func goPolicy(r *rig.Rig) map[string]any {
	root := r.Host("go env GOROOT").OK().Text()
	return map[string]any{
		"mounts": []any{map[string]any{"source": root}},
		"env":    map[string]string{"PATH": root + "/bin:/usr/bin:/bin"},
	}
}

func TestFilesBelongToTheWorkspacesOwner(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	owner := rig.Ordinary()
	rig.Must(t, os.Chown(r.Workspace, owner, -1))
	r.Inside("touch made && id -u").Prints(fmt.Sprint(owner))
	r.Host("stat -c %u made").Prints(fmt.Sprint(owner))
}

func TestStateLastsBetweenCommands(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Inside("echo tmp > /tmp/note; echo home > ~/note; python3 -m http.server -b 127.0.0.1 -d /tmp 8000 &").OK()
		rig.Eventually(t, "the server answers", func() bool { return r.Inside("curl -fsS http://127.0.0.1:8000/note").Text() == "tmp" })
		r.Inside("curl -fsS http://127.0.0.1:8000/note ; cat ~/note").Prints("tmp\nhome")
		r.Ctl("down").OK()
		r.Inside("test ! -e /tmp/note && cat ~/note").Prints("home")
	})
}
