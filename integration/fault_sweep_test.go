package integration

import (
	"bufio"
	"math"
	"os"
	"os/exec"
	"strings"
	"time"

	"realm/integration/internal/rig"
)

// operation is a call of realmctl, and a script that leads up to it.
type operation struct {
	name, setUp, stdin string
	args               []string
}

// A sweep runs an operation once, to divide it into points. reach starts it
// again, and returns its client when it has come to one of them.
type sweep func(r *rig.Rig, op operation) (points int, reach func(point int) *exec.Cmd)

// sampledPoints is how many points a short run takes of each operation.
const sampledPoints = 2

// middle returns the middle of one of the equal parts of a whole.
func middle[N ~int | ~int64](whole N, part, parts int) N { return whole * N(2*part+1) / N(2*parts) }

func byTime(r *rig.Rig, op operation) (int, func(int) *exec.Cmd) {
	begin := func() *exec.Cmd {
		r.Host(op.setUp).OK()
		client := r.Command("realmctl", op.args...)
		client.Stdin = strings.NewReader(op.stdin)
		rig.Must(r.T, client.Start())
		return client
	}
	client := begin()
	began := time.Now()
	rig.Must(r.T, client.Wait())
	length, points := time.Since(began), rig.Count(sampledPoints, 40)
	return points, func(point int) *exec.Cmd {
		client := begin()
		time.Sleep(middle(length, point, points))
		return client
	}
}

// stepCalls are the system calls by which Realm's processes change a file,
// take a lock, or start, tell or signal each other.
const stepCalls = "mkdirat,?renameat,renameat2,unlinkat,linkat,ftruncate,write,pwrite64,fsync,fdatasync," +
	"flock,bind,connect,sendmsg,execve,pivot_root,kill,pidfd_send_signal"

func byStep(r *rig.Rig, op operation) (int, func(int) *exec.Cmd) {
	client, steps := traceTo(r, op, math.MaxInt)
	rig.Must(r.T, client.Wait())
	if steps < 10 {
		r.T.Fatalf("strace showed only %d steps of %s", steps, op.name)
	}
	r.T.Logf("%s has %d steps", op.name, steps)
	points := rig.Count(sampledPoints, steps)
	return points, func(point int) *exec.Cmd {
		client, _ := traceTo(r, op, middle(steps, point, points)+1)
		return client
	}
}

// traceTo starts op, and returns once it has taken that many steps or has
// ended. strace holds a thread for 2 ms after each step, which is the time to
// kill in. It runs the set-up too, since Yama may let it trace only what it
// starts, and ends with the last process that it traces.
func traceTo(r *rig.Rig, op operation, last int) (client *exec.Cmd, steps int) {
	script := op.setUp + ` </dev/null 2>/dev/null && echo begin >/dev/null && exec realmctl "$@" 2>/dev/null`
	client = r.Command("strace", append([]string{
		"--daemonize", "--follow-forks", "--successful-only", "--decode-fds=path", "--signal=none", "-qq",
		"--trace=" + stepCalls, "--inject=" + stepCalls + ":delay_exit=2000", "sh", "-c", script, "sh",
	}, op.args...)...)
	trace, write, err := os.Pipe()
	rig.Must(r.T, err)
	defer write.Close()
	client.Stdin, client.Stderr = strings.NewReader(op.stdin), write
	rig.Must(r.T, client.Start())

	taken := make(chan struct{}, 1<<16)
	go func() {
		defer trace.Close()
		begun := false
		for lines := bufio.NewScanner(trace); lines.Scan(); {
			line := lines.Text()
			// Go wakes its poller through an eventfd, and the container's root is
			// built in memory, at /dev/pts. Neither outlasts its process.
			fleeting := strings.Contains(line, "eventfd") || strings.Contains(line, "/dev/pts")
			if begun && !fleeting && strings.HasSuffix(line, "(DELAYED)") {
				taken <- struct{}{}
			}
			begun = begun || strings.Contains(line, `"begin\n"`)
		}
	}()
	for steps < last && rig.Alive(client.Process.Pid) {
		select {
		case <-taken:
			steps++
		case <-time.After(10 * time.Millisecond):
		}
	}
	return client, steps
}
