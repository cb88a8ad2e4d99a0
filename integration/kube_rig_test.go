//go:build long && !unprivileged

package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"realm/integration/internal/cluster"
	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
	"realm/integration/internal/scripted"
	"realm/shim/tool"
)

const (
	fleetImage  = "registry.example.com/realm-agent:1"
	gitPassword = realSecret + "git-password"
	// findSecrets prints where a real secret can be read. The brackets keep it from finding itself.
	findSecrets = `grep -rlsa -D skip 'real-secre[t]-' /proc/[0-9]*/environ /proc/[0-9]*/cmdline /etc /git /home /run /tmp /var/run /work | sed s/^/FOUND:/`
)

// fleet is a cluster that is set up as docs/kubernetes.md says, on an internet
// that has a model, a git server and a package server.
type fleet struct {
	*cluster.Cluster
	// models has one for each task, and is fixed before the Job starts.
	models []*scripted.Model
}

var (
	taskName = regexp.MustCompile(`work on task (\d+)`)
	// secretFound matches what findSecrets prints, and not its own text.
	secretFound = regexp.MustCompile(`FOUND:/\w`)
)

func deployFile(name string) string { return rig.Repo + "/deploy/kubernetes/" + name }

// newFleet makes a task for each list of commands that the model is to ask for, and an empty one for nil.
func newFleet(r *rig.Rig, tasks ...[]string) *fleet {
	f := &fleet{}
	for i, commands := range tasks {
		f.models = append(f.models, &scripted.Model{Commands: commands})
		f.models[i].Accept(usersKey, "")
		prompt := ""
		if commands != nil {
			prompt = fmt.Sprintf("work on task %d\n", i)
		}
		r.Write(fmt.Sprint(r.Base, "/tasks/", i), prompt)
	}
	r.Write("README", "first line\n")
	r.Host("git init -q . && git add . && git commit -qm start").OK()
	web := newInternetWith(r, f.sites(r), internetParts{names: []string{"*.anthropic.com", "*.example.com"}})
	archive := buildFleetImage(r, web.ca)
	f.Cluster = cluster.New(r, cluster.Options{Network: web.holder, DNS: publicAddress})
	f.Import(archive)

	// A cluster's storage class would make this.
	rig.Must(r.T, os.Chown(r.Mkdir(r.Base+"/volume"), 1000, 1000))
	f.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: results},
spec: {capacity: {storage: 5Gi}, accessModes: [ReadWriteMany], hostPath: {path: %s/volume}}}`, r.Base))

	netrc := r.Write(r.Base+"/netrc", "machine git.example.com login tester password "+gitPassword+"\n")
	f.Kubectl("create", "configmap", "realm-tasks", "--from-file="+r.Base+"/tasks").OK()
	f.Kubectl("create", "secret", "generic", "realm-keys", "--from-literal=ANTHROPIC_API_KEY="+usersKey).OK()
	f.Kubectl("create", "secret", "generic", "realm-git", "--from-file=.netrc="+netrc).OK()
	f.Kubectl("apply", "-f", deployFile("results.yaml")).OK()
	return f
}

func (f *fleet) sites(r *rig.Rig) http.Handler {
	sites := http.NewServeMux()
	sites.HandleFunc("api.anthropic.com/", func(w http.ResponseWriter, q *http.Request) {
		body, _ := io.ReadAll(q.Body)
		q.Body = io.NopCloser(strings.NewReader(string(body)))
		task := 0
		if match := taskName.FindSubmatch(body); match != nil {
			task, _ = strconv.Atoi(string(match[1]))
		}
		f.models[task].ServeHTTP(w, q)
	})
	git := &cgi.Handler{Path: "/usr/lib/git-core/git-http-backend", Root: "/project.git", Env: []string{"GIT_PROJECT_ROOT=" + r.Workspace, "GIT_HTTP_EXPORT_ALL=1"}}
	sites.Handle("packages.example.com/project.git/", git)
	sites.Handle("other.example.com/project.git/", git)
	sites.HandleFunc("git.example.com/", func(w http.ResponseWriter, q *http.Request) {
		if _, password, _ := q.BasicAuth(); password != gitPassword {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		git.ServeHTTP(w, q)
	})
	return sites
}

// buildFleetImage builds the shipped Containerfile on a Debian that has git and
// Claude Code and trusts ca, and returns the image's archive.
func buildFleetImage(r *rig.Rig, ca string) string {
	dir := r.Mkdir(r.Base + "/image")
	r.Host(`set -e; cd "$1"; mkdir -p more/usr/local/bin more/etc/ssl/certs context/bin
		cp "$2" more/etc/ssl/certs/ca-certificates.crt; cp "$3" more/usr/local/bin/claude
		tar --delete ./etc/ssl/certs/ca-certificates.crt <"$4" >base.tar
		tar -rf base.tar -C more ./usr/local/bin/claude ./etc/ssl/certs/ca-certificates.crt
		cp "$5"/realm* context/bin; cp -r "$6" context`,
		dir, ca, mcpPeer("node_modules/"+claudeCode.program), cluster.Installed("debian.tar"), rig.Bin, rig.Repo+"/deploy").OK()
	podman := engine.NewPodman(r, engine.Debian()).Runc()
	podman.Do("import", "--quiet", dir+"/base.tar", "localhost/toolchain").OK()
	podman.Do("build", "--quiet", "--pull=never", "-f", deployFile("Containerfile"), "--build-arg", "BASE=localhost/toolchain", "-t", fleetImage, dir+"/context").OK()
	podman.Do("save", "--quiet", "-o", dir+"/image.tar", fleetImage).OK()
	return dir + "/image.tar"
}

// startJob applies the shipped manifest with the number of tasks, and with each further pair's first text replaced by its second.
func (f *fleet) startJob(changes ...string) {
	f.T.Helper()
	manifest := f.Read(deployFile("job.yaml"))
	changes = append(changes, "completions: 20", fmt.Sprint("completions: ", len(f.models)))
	for i := 0; i < len(changes); i += 2 {
		if !strings.Contains(manifest, changes[i]) {
			f.T.Fatalf("the manifest has no %q", changes[i])
		}
		manifest = strings.ReplaceAll(manifest, changes[i], changes[i+1])
	}
	f.Apply(manifest)
}

// pod returns the name of a task's pod, once there is one.
func (f *fleet) pod(task int) (name string) {
	f.T.Helper()
	f.Await("the task has a pod", func() bool {
		name = f.Kubectl("get", "pods", "-l", fmt.Sprint("batch.kubernetes.io/job-completion-index=", task), "-o", "jsonpath={.items[*].metadata.name}").OK().Text()
		return name != ""
	})
	return name
}

// awaitEnd returns the status with which a pod's task ended.
func (f *fleet) awaitEnd(pod string) (status string) {
	f.T.Helper()
	f.Await(pod+" has ended", func() bool {
		status = f.Kubectl("get", "pod", pod, "-o", "jsonpath={.status.containerStatuses[0].state.terminated.exitCode}").OK().Text()
		return status != ""
	})
	return status
}

// fetchResults copies the volume as a user does.
func (f *fleet) fetchResults() {
	f.T.Helper()
	f.AwaitReady("realm-results")
	f.Kubectl("cp", "realm-results:/results", f.Base+"/results").OK()
}

// result returns the path of something that a task left, once fetched.
func (f *fleet) result(task int, name string) string {
	f.T.Helper()
	folders, _ := filepath.Glob(fmt.Sprintf("%s/results/realm-%d-*", f.Base, task))
	if len(folders) != 1 {
		f.T.Fatalf("task %d has the results %q", task, folders)
	}
	return filepath.Join(folders[0], name)
}

// audit verifies a task's log away from the cluster, and returns its rows.
func (f *fleet) audit(task int) rig.Result {
	f.T.Helper()
	where := []string{"--state-dir", f.result(task, "."), "--workspace", "/work/project"}
	var verdict tool.AuditVerdict
	f.Ctl(append([]string{"audit", "verify", "--json"}, where...)...).OK().JSON(&verdict)
	if !verdict.OK || verdict.Lines == 0 {
		f.T.Fatalf("the log of task %d: %+v", task, verdict)
	}
	return f.Ctl(append([]string{"audit"}, where...)...).OK()
}

// patched runs a script in a new clone, after applying a task's patch to its base.
func (f *fleet) patched(task int, script string) rig.Result {
	f.T.Helper()
	return f.Host(`set -e; clone=$(mktemp -d -p "$HOME"); git clone -q . "$clone"; cd "$clone"
		git checkout -q "$(cat "$1")"; git apply "$2"; `+script, f.result(task, "base"), f.result(task, "changes.patch"))
}
