package integration

import (
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// runTask runs the Job's script on an empty task, with no cluster. Once the
// session is up, and before the script goes on, it runs afterUp.
func runTask(r *rig.Rig, afterUp string) (result rig.Result, results string) {
	results = r.Mkdir(r.Base + "/results")
	r.Write(r.Base+"/tasks/0", "")
	paths := strings.NewReplacer("/work/project", r.Workspace, "/results", results, "/tasks", r.Base+"/tasks")
	script := r.Write(r.Base+"/realm-task", paths.Replace(r.Read(rig.Repo+"/deploy/kubernetes/realm-task")))
	wrapper := r.Write(r.Base+"/wrap/realmctl", "#!/bin/sh\nPATH=${PATH#*:}\n[ $1 = up ] || exec realmctl \"$@\"\nrealmctl up && "+afterUp)
	rig.Must(r.T, os.Chmod(wrapper, 0o755))
	return r.Host(`PATH=$1:$2:$PATH JOB_COMPLETION_INDEX=0 sh "$3" run`, r.Base+"/wrap", rig.Bin, script), results
}

// A pod that ended with 0 would count as done, and its task would never run.
func TestTaskThatIsStoppedAtItsStartDoesNotSucceed(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	result, results := runTask(r, "kill $PPID")
	result.Exits(143)
	r.Host(`cd "$1" && cat changes.patch exit-status`, results).Prints("143")
}

func TestTaskNamesWhatItsPatchLeavesOut(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.SetPolicy(map[string]any{"idleTimeoutMs": 1500})
	r.Host("git init -q . && echo '*.log' >.gitignore").OK()
	result, results := runTask(r, "realmctl exec -- sh -c 'echo new | tee kept.txt >run.log'")
	result.OK()
	r.Host(`cat "$1/changes.patch"`, results).Says("+++ b/kept.txt").Omits("run.log")
	r.Host(`cat "$1/left-out"`, results).Says("run.log (ignored by git)")
}
