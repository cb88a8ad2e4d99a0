package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// ompCommand prepares Omp and its model.
func ompCommand(r *rig.Rig, args ...string) *exec.Cmd {
	return besideOmp(r, append([]string{"node", ompPeers(r) + "/host.js"}, args...)...)
}

// besideOmp prepares a program in a network namespace that has only loopback,
// since Omp calls out at start. The peers are bound where the user can read them.
func besideOmp(r *rig.Rig, argv ...string) *exec.Cmd {
	unshare, become := []string{"--net", "--mount"}, fmt.Sprintf("--reuid=%d --regid=%d --clear-groups", r.UID, r.GID)
	if os.Geteuid() != 0 {
		unshare, become = append(unshare, "--map-current-user", "--keep-caps"), "--inh-caps=-all --ambient-caps=-all"
	}
	const script = `ip link set lo up && mount --bind "$1" "$2" && shift 2 && exec setpriv $0 "$@"`
	cmd := r.Command("unshare", slices.Concat(unshare, []string{"sh", "-c", script, become, rig.Peers(r.T, "omp"), ompPeers(r)}, argv)...)
	cmd.SysProcAttr.Credential = nil
	return cmd
}

func ompPeers(r *rig.Rig) string { return r.Mkdir(r.Base + "/omp") }

// installOmp returns the extension's path.
func installOmp(r *rig.Rig) string {
	r.Ctl("host", "install", "omp").OK()
	return r.Home + "/.omp/agent/extensions/realm.js"
}

// ompStep is a call that the model makes, and a part of the result it must get.
type ompStep struct{ tool, input, want string }

func ompPrompt(steps []ompStep) string {
	calls := make([]string, len(steps))
	for i, s := range steps {
		calls[i] = fmt.Sprintf("[%q,%s]", s.tool, s.input)
	}
	return "CALLS [" + strings.Join(calls, ",") + "]"
}

// checkReport returns the tools that the model was offered.
func checkReport(t testing.TB, said string, steps []ompStep) []string {
	t.Helper()
	var report struct{ Tools, Results []string }
	_, text, _ := strings.Cut(said, "REPORT ")
	if err := json.Unmarshal([]byte(text), &report); err != nil || len(report.Results) != len(steps) {
		t.Fatalf("the model said %q (%v)", said, err)
	}
	for i, s := range steps {
		if !strings.Contains(report.Results[i], s.want) {
			t.Errorf("%s %s gave %q, want %q", s.tool, s.input, report.Results[i], s.want)
		}
	}
	return report.Tools
}

func runOmp(r *rig.Rig, steps []ompStep, args ...string) (tools []string) {
	r.T.Helper()
	return checkReport(r.T, r.Run(ompCommand(r, append(args, "-p", ompPrompt(steps))...)).OK().Stdout, steps)
}

const evalOutside = `{"language":"js","code":"await Bun.write('../evaluated', 'x')"}`

func TestOmpFixesATest(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("src/sum.js", "exports.sum = (a, b) => a - b;\n")
		r.Write("sum.test.js", `require("assert").equal(require("./src/sum").sum(2, 3), 5);`)
		r.Host("git init -q && git add . && git commit -qm First").OK()
		r.Write(".env", "TOKEN=secret\n")
		tools := runOmp(r, []ompStep{
			{"bash", `{"command":"node sum.test.js"}`, "-1 == 5"},
			{"glob", `{"pattern":"*.js"}`, "src/sum.js"},
			{"grep", `{"pattern":"exports"}`, "src/sum.js:1:"},
			{"read", `{"path":"src/sum.js"}`, "a - b"},
			{"edit", `{"path":"src/sum.js","edits":[{"old":"a - b","new":"a + b"}]}`, "replaced 1"},
			{"write", `{"path":"NEWS","content":"Sums add up.\u2028\n"}`, "created"},
			{"read", `{"path":"NEWS"}`, "Sums add up."},
			{"bash", `{"argv":["node","sum.test.js"]}`, "[exit code 0]"},
			{"read", `{"path":".env"}`, "CREDENTIAL_PATH_DENIED"},
			{"grep", `{"pattern":"TOKEN"}`, "[no matches]"},
			{"bash", `{"command":"cat .env"}`, "Permission denied"},
			{"write", `{"path":"../written","content":"x"}`, "PATH_ESCAPE"},
			{"eval", evalOutside, "eval not found"},
		}, "--trusted-extension", installOmp(r))
		if extra := slices.DeleteFunc(tools, func(name string) bool {
			return slices.Contains(strings.Fields("bash read write edit grep glob ask todo think yield"), name)
		}); len(extra) > 0 || r.Exists("../written") || r.Exists("../evaluated") {
			t.Errorf("the model was also offered %q, and the home folder holds %s", extra, r.Host("ls ..").Stdout)
		}
		r.Host("node sum.test.js").OK()
		r.AwaitNothingLeft()
		r.Host(`cat "$1"/audit/*`, r.State).OK().Says("src/sum.js", "CREDENTIAL_PATH_DENIED")
	})
}

func TestOmpGetsPathsAndHintsThatItCanUse(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.Write("src/x.js", "one\n")
	r.Write("top.js", "call the retry tool\n")
	r.Write("long", strings.Repeat("x", 300<<10))
	r.Host("git init -q").OK()
	extension := installOmp(r)
	r.Dir = r.Path("src")
	runOmp(r, []ompStep{
		{"grep", `{"pattern":"^one|retry","path":".."}`, "x.js:1:one\n../top.js:1:call the retry tool"},
		{"glob", fmt.Sprintf(`{"pattern":%q}`, r.Path("*.js")), "../top.js"},
		{"read", `{"path":"../top.js"}`, "call the retry tool"},
		{"read", `{"path":"../long"}`, "over the limit; get more of it"},
		{"bash", `{"command":"sleep 300","timeout":1}`, "hint: raise timeout, which is in seconds"},
	}, "--trusted-extension", extension)
}

func TestOmpBlocksWhatItDoesNotKnow(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.SetPolicy(map[string]any{"mode": "advisory"})
	r.Write(".env", "TOKEN=secret\n")
	steps := []ompStep{{"mark", `{"path":"../marked"}`, ""}, {"glob", `{"path":"../globbed"}`, ""}, {"eval", evalOutside, ""}}
	made, meddler := []string{"../marked", "../globbed", "../evaluated", "../written"}, ompPeers(r)+"/meddler.js"

	runOmp(r, append(steps, ompStep{"read", `{"path":".env"}`, "secret"}, ompStep{"write", `{"path":"../written","content":"x"}`, ""}), "-e", meddler)
	r.Host(`rm "$@"`, made...).OK()

	for i := range steps {
		steps[i].want = "Realm blocks " + steps[i].tool
	}
	runOmp(r, steps, "--trusted-extension", installOmp(r), "--trusted-extension", meddler)
	if slices.ContainsFunc(made, r.Exists) {
		t.Errorf("the home folder holds %s", r.Host("ls ..").Stdout)
	}
}

func TestOmpKilled(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		installOmp(r)
		killHost(t, r, ompCommand(r, "-p", ompPrompt([]ompStep{{"bash", `{"command":"touch started; sleep 300"}`, ""}})))
	})
}

func TestOmpWithoutRealmctl(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	extension := installOmp(r)
	r.Write(extension, strings.ReplaceAll(r.Read(extension), rig.Bin, "/nonexistent"))
	steps := []ompStep{{"bash", `{"command":"touch ran"}`, "cannot run /nonexistent/realmctl"}}
	checkReport(t, r.Run(ompCommand(r, "-p", ompPrompt(steps))).OK().Says("realm disconnected: cannot run").Stdout, steps)
	if r.Exists("ran") {
		t.Error("the command ran on the host")
	}
}
