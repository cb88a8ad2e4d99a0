package integration

import (
	"os"
	"testing"

	"realm/integration/internal/rig"
)

// corpusFiles is a small project in each language.
var corpusFiles = map[string]string{
	"go.mod":             "module example.com/app\n\ngo 1.22\n",
	"gocmd/main.go":      "package main\n\nfunc main() { c := make(chan int); go func() { c <- 42 }(); println(<-c) }\n",
	"gocmd/main_test.go": "package main\n\nimport \"testing\"\n\nfunc TestMain_(t *testing.T) { t.TempDir(); main() }\n",
	"cgocmd/main.go":     "package main\n\n// int six(void) { return 6; }\nimport \"C\"\n\nfunc main() { println(C.six()) }\n",
	"main.c":             "#include <stdio.h>\nint twice(int n);\nint main(void) { printf(\"%d\\n\", twice(21)); return 0; }\n",
	"twice.c":            "int twice(int n) { return 2 * n; }\n",
	"crash.c":            "void fall(int *p) { *p = 1; }\nint main(void) { fall(0); }\n",
	"thread.cc":          "#include <cstdio>\n#include <thread>\nint main() { std::thread([] { puts(\"thread\"); }).join(); }\n",
	"Makefile":           "app: main.o twice.o\n\t$(CC) -o $@ $^\n",
	"test_app.py":        "import unittest\nclass T(unittest.TestCase):\n    def test_sum(self): self.assertEqual(sum(range(4)), 6)\n",
	"package.json":       `{"name": "app", "version": "1.0.0", "scripts": {"start": "greet"}, "dependencies": {"greet": "file:greet"}}`,
	".npmrc":             "update-notifier=false\n",
	"greet/package.json": `{"name": "greet", "version": "1.0.0", "bin": {"greet": "cli.js"}}`,
	"greet/cli.js":       "#!/usr/bin/env node\nconsole.log('greetings')\n",
	"Cargo.toml":         "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
	"src/main.rs":        "fn main() { println!(\"{}\", std::thread::spawn(|| 42).join().unwrap()); }\n#[test]\nfn works() { main() }\n",
	"Main.java":          "public class Main { public static void main(String[] a) throws Exception { System.out.println(java.nio.file.Files.isWritable(java.nio.file.Path.of(System.getProperty(\"java.io.tmpdir\"))) + \" \" + java.security.MessageDigest.getInstance(\"SHA-256\").getDigestLength()); } }\n",
}

// repository starts a history whose hashes are the same on every run.
const repository = `export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'
git init -q -b main; git add -A; git commit -qm first; `

// everyday is a command whose output must not show where it ran.
type everyday struct {
	name, script string
	// long marks those that compile much of Go's standard library first.
	long bool
}

var corpus = []everyday{
	{name: "go build", script: `go build -o app ./gocmd; ./app`},
	{name: "go run", script: `go run ./gocmd`},
	{name: "go install", script: `go install ./gocmd; "$(go env GOPATH)/bin/gocmd"`},
	{name: "go mod tidy", script: `go mod tidy; go list ./gocmd; go version`},
	{name: "gofmt", script: `echo 'package a;func  F( ){}' | gofmt`},
	{name: "go with cgo", script: `go run ./cgocmd`, long: true},
	{name: "go test", script: `go vet ./gocmd; go test -v ./gocmd | grep -c PASS`, long: true},
	{name: "gcc", script: `gcc -O2 -o app main.c twice.c; ./app; sha256sum app`},
	{name: "shared library", script: `gcc -shared -fPIC -o libtwice.so twice.c; gcc -o app main.c -L. -ltwice; LD_LIBRARY_PATH=. ./app`},
	{name: "ar and nm", script: `cc -c twice.c; ar rcs libtwice.a twice.o; nm libtwice.a`},
	{name: "sanitizer", script: `gcc -fsanitize=undefined -fno-sanitize-recover -o app crash.c; ./app || echo $?`},
	{name: "g++", script: `g++ -pthread -o app thread.cc; ./app`},
	{name: "make", script: `make -s -j4; ./app; make`},
	{name: "pkg-config", script: `pkg-config --libs libseccomp`},
	{name: "gdb breakpoint", script: `gcc -g -o app main.c twice.c; gdb -q -nx -batch -ex 'break twice' -ex run -ex 'print n' -ex finish ./app`},
	{name: "gdb backtrace", script: `gcc -g -o app crash.c; gdb -q -nx -batch -ex run -ex bt ./app`},
	{name: "strace", script: `strace -qq -e trace=write -s 20 /bin/echo traced >/dev/null`},
	{name: "python unittest", script: `python3 -m unittest 2>&1 | tail -1`},
	{name: "python venv", script: `python3 -m venv --without-pip .venv; .venv/bin/python -c 'import sys; print(sys.prefix)'`},
	{name: "python multiprocessing", script: `python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'`},
	{name: "python sqlite and ssl", script: `python3 -c 'import sqlite3, ssl; print(sqlite3.connect("db").execute("pragma journal_mode=wal").fetchone(), ssl.create_default_context().cert_store_stats())'`},
	{name: "python pty", script: `python3 -c 'import os, pty; a, b = pty.openpty(); os.write(b, b"x\n"); print(os.read(a, 9), os.ttyname(b)[:9])'`},
	{name: "node server", script: `node -e 'const s = require("http").createServer((q, a) => a.end("served")).listen(0, "localhost", async () => { console.log(await (await fetch("http://localhost:" + s.address().port)).text()); process.exit() })'`},
	{name: "node workers", script: `node -e 'new (require("worker_threads").Worker)("console.log(require(\"child_process\").execSync(\"echo child\") + \"\")", {eval: true})'`},
	{name: "node watch", script: `node -e 'const fs = require("fs"); fs.watch(".", (_, name) => { console.log(name); process.exit() }); fs.writeFileSync("seen", "")'`},
	{name: "npm install", script: `npm install --offline --no-audit --silent; npm start --silent; rm -r node_modules`},
	{name: "rustc", script: `rustc -o app src/main.rs; ./app`},
	{name: "cargo", script: `cargo run -q --offline; cargo test -q --offline | grep -o '1 passed'`},
	{name: "javac and jar", script: `javac Main.java; jar cfe app.jar Main Main.class; java -jar app.jar`},
	{name: "git commit", script: repository + `git log --format=fuller; git status --short`},
	{name: "git merge", script: repository + `git switch -qc side; echo 1 >a; git add a; git commit -qm a; git switch -q main; git merge -q --no-ff -m m side; git log --graph --oneline`},
	{name: "git rebase", script: repository + `git switch -qc side; git rm -q main.c; git commit -qm a; git switch -q main; git commit -qm b --allow-empty; git rebase -q main side; git log --oneline`},
	{name: "git stash", script: repository + `echo more >>twice.c; git stash -q; git status --short; git stash pop -q; git diff`},
	{name: "git clone and push", script: repository + `git clone -q --bare . up.git; git clone -q up.git copy; cd copy; git commit -qm c --allow-empty; git push -q origin main; git -C ../up.git log --oneline`},
	{name: "git gc", script: repository + `git gc -q; git fsck; git count-objects`},
	{name: "tar", script: `chmod 751 twice.c; ln -s main.c link; tar czf a.tgz twice.c link; mkdir out; tar xzf a.tgz -C out; stat -c '%N %a %u %g' out/*`},
	{name: "xz and gzip", script: `xz -T2 <main.c | xz -d | gzip -n | sha256sum`},
	{name: "text tools", script: `find . -name '*.c' -print0 | xargs -0 grep -c int | sort | awk -F: '{print $2, $1}' | sed 's/c$/C/'`},
	{name: "diff and patch", script: `sed s/2/3/ twice.c | diff -u twice.c - >p || true; patch -s twice.c p; cat twice.c`},
	{name: "perl", script: `perl -MPOSIX -e 'print strftime("%F %Z\n", localtime 0), length(uc "é"), "\n"'`},
	{name: "bash", script: `bash -c 'cat <(echo substituted); mkfifo f; echo piped >f & cat f; wait; t=$(mktemp); flock "$t" echo locked; rm "$t"'`},
	{name: "processes", script: `sleep 30 & until [ "$(ps -o comm= -p $!)" = sleep ]; do :; done; kill $!; wait $! 2>/dev/null || echo $?`},
}

// Both runs use the same path, since compilers and debuggers print it.
func TestEverydayCommandsGiveTheSameResultInside(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		for _, c := range corpus {
			if c.long && rig.Count(0, 1) == 0 {
				continue
			}
			run := func(where func(string, ...string) rig.Result) rig.Result {
				rig.Must(t, os.RemoveAll(r.Path(c.name)))
				for name, text := range corpusFiles {
					r.Write(c.name+"/"+name, text)
				}
				return where(`set -e; cd "$1"; `+c.script, c.name)
			}
			host, inside := run(r.Host), run(r.Inside)
			if host.Code != 0 || host.Stdout+host.Stderr == "" {
				t.Errorf("%s shows nothing on the host: %v", c.name, host)
			} else if inside.Code != 0 || inside.Stdout != host.Stdout || inside.Stderr != host.Stderr {
				t.Errorf("%s differs\nhost: %v\ninside: %v", c.name, host, inside)
			}
		}
	})
}

// Where no cgroup bounds memory an rlimit does, and it counts the terabytes
// that AddressSanitizer only reserves. This is docs/troubleshooting.md's remedy.
func TestAddressSanitizerRunsOnceItsReservationFits(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		if !r.Status().Limits.MemoryBytes.Enforced {
			r.SetPolicy(map[string]any{"limits": map[string]any{"memoryBytes": 100_000_000_000_000}})
			r.Ctl("down").OK()
		}
		r.Write("a.c", "#include <stdlib.h>\nint main(void) { char *p = malloc(1); p[1] = 1; }\n")
		r.Inside("gcc -fsanitize=address a.c && setarch -R ./a.out").Exits(1).Says("heap-buffer-overflow")
	})
}
