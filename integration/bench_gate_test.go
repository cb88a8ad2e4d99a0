package integration

import (
	"fmt"
	"os"
	"testing"

	"realm/integration/internal/rig"
)

// gatedPair returns two like worlds: one for native runs, and one whose session
// has the gate and undo on. They are apart so that the session does not follow
// the native runs' writes, and are not below /tmp, where the gate would also
// have to make the writes to /tmp.
func gatedPair(b *testing.B, setUp string, args ...string) (native, gated *rig.Rig) {
	b.Setenv("TMPDIR", "/var/tmp")
	native, gated = rig.New(b, rig.Ordinary()), rig.New(b, rig.Ordinary())
	for _, r := range []*rig.Rig{native, gated} {
		policy := goPolicy(r)
		policy["writeGate"] = "required"
		r.SetPolicy(policy)
		r.Host(setUp+" && sync -f .", args...).OK()
	}
	gated.Inside("true").OK()
	if gate := gated.Status().WriteGate; !gate.Active {
		b.Fatalf("the gate is off: %s", gate.Reason)
	}
	return native, gated
}

// raceGate times a script in both worlds. reset runs on the host before each round.
func raceGate(b *testing.B, native, gated *rig.Rig, title string, rounds int, reset, script string) {
	outside, inside := native.Spawn("native", "sh", "-c", script), gated.Spawn("realmctl exec", "realmctl", "exec", "--", "sh", "-c", script)
	if reset != "" {
		outside.Prepare = func() { native.Host(reset + " && sync -f .").OK() }
		// The empty command takes in the reset, which would otherwise be timed.
		inside.Prepare = func() { gated.Host(reset).OK(); gated.Inside("true").OK(); gated.Host("sync -f .").OK() }
	}
	rig.Race(b, title, rounds, outside, inside)
}

const packGoSource = `tar -chf go.tar -C "$(go env GOROOT)" src && git init -q && echo /go.tar >.gitignore`

func BenchmarkGateUntar(b *testing.B) {
	native, gated := gatedPair(b, packGoSource)
	files := native.Host("tar -tf go.tar | wc -l").Text()
	raceGate(b, native, gated, "untar Go's source, "+files+" entries (goal: at most 1.6x)", 5, "rm -rf src", "tar -xf go.tar")
	// tar makes two trapped calls for each entry. The gate lets this open through at once, so no gate could add less.
	raceGate(b, native, gated, "as many calls, trapped and let through", 5, "",
		fmt.Sprintf(`i=0; while [ $((i += 1)) -le $((2 * %s)) ]; do : >/dev/null; done`, files))
}

func BenchmarkGateNpmCI(b *testing.B) {
	// The checkout may be closed to the rig's user.
	project := b.TempDir()
	if err := os.CopyFS(project, os.DirFS(rig.Repo+"/.cache/npm-install")); err != nil {
		b.Fatalf("run `hack/setup.sh bench` first: %v", err)
	}
	rig.Must(b, os.Chmod(project+"/..", 0o755))
	native, gated := gatedPair(b, `cp -r "$1"/. . && git init -q && printf 'node_modules\ncache\n' >.gitignore`, project)
	raceGate(b, native, gated, "a cached npm ci (goal: at most 1.3x)", 3, "rm -rf node_modules",
		"npm ci --offline --cache cache --logs-max=0 --no-audit --no-fund --no-update-notifier")
	fmt.Printf("   it installs %s files\n", gated.Host("find node_modules -type f | wc -l").Text())
}

// BenchmarkGateGoBuild keeps Go's cache in the workspace, so that every object passes the gate.
func BenchmarkGateGoBuild(b *testing.B) {
	native, gated := gatedPair(b, `git init -q && echo /cache >.gitignore && printf 'module example.com/hello\n\ngo 1.20\n' >go.mod &&
		printf 'package main\n\nimport "fmt"\n\nfunc main() { fmt.Println() }\n' >main.go`)
	raceGate(b, native, gated, "go build from an empty cache (goal: at most 1.05x)", 3, "rm -rf cache hello",
		`CGO_ENABLED=0 GOCACHE="$PWD/cache" go build -buildvcs=false`)
}

func BenchmarkGateReads(b *testing.B) {
	// Git distrusts the times of files as new as its index, and would hash them in every round.
	native, gated := gatedPair(b, packGoSource+" && tar -xf go.tar && sleep 1 && git -c core.compression=0 add -A && git -c gc.auto=0 commit -qm source")
	raceGate(b, native, gated, "git status on Go's source (goal: unchanged, but for a warm exec)", 21, "", "git status")
	raceGate(b, native, gated, "grep -r on Go's source (goal: the same)", 11, "", "grep -rc 'func main' src")
	raceGate(b, native, gated, "a warm exec there", 51, "", "true")
}

// bystander times the making and removing of one file, over and over, for as
// long as the shell command in its argument runs.
const bystander = `
import os, subprocess, sys, time
began = time.perf_counter()
other, took = subprocess.Popen(sys.argv[1], shell=True), []
while other.poll() is None:
    start = time.perf_counter()
    os.close(os.open("mine", os.O_WRONLY | os.O_CREAT))
    os.unlink("mine")
    took.append((time.perf_counter() - start) * 1000)
    time.sleep(0.001)
took.sort()
print("median %6.2f ms, 99th %6.2f ms, worst %7.2f ms, in %.2f s" % (took[len(took) // 2], took[len(took) * 99 // 100], took[-1], time.perf_counter() - began))
sys.exit(other.returncode)`

// BenchmarkGateWriters shows whether one writer holds up another: if it did,
// the worst time would be near the whole time.
func BenchmarkGateWriters(b *testing.B) {
	native, gated := gatedPair(b, "mkfifo fifo && mkdir storm && head -c 200M /dev/urandom >large")
	for _, other := range [][2]string{
		{"nothing", "sleep 1"},
		// Undo must copy the old content before the first byte is written.
		{"an overwrite of 200 MiB", "dd if=/dev/zero of=large bs=1M count=200 conv=notrunc status=none"},
		{"32 opens that block on a FIFO", "for i in $(seq 32); do echo >fifo & done; sleep 1; exec 3<>fifo; wait"},
		{"a storm of 20,000 creates", "for i in 1 2 3 4; do (cd storm && seq -f $i-%g 5000 | xargs touch) & done; wait"},
	} {
		fmt.Printf("\n== making and removing a file, beside %s\n", other[0])
		const script = `python3 -c "$1" "$2"`
		fmt.Printf("   %-16s %s\n", "native", native.Host(script, bystander, other[1]).OK().Text())
		fmt.Printf("   %-16s %s\n", "realmctl exec", gated.Inside(script, bystander, other[1]).OK().Text())
	}
}
