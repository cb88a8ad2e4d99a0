//go:build long

package integration

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// suite is another project's tests, with their files in the workspace.
type suite struct {
	// install runs on the host as the tests' own user, in an empty workspace.
	install string
	// run prints one line for each test: its outcome, a space and its name.
	run string
	// atLeast is how many tests must pass inside.
	atLeast int
	// differing matches each test that the profile or a rule makes end another
	// way. docs/security.md has the reasons.
	differing []string
}

// results runs the suite in a workspace of the ordinary user's, whom root's session then runs as.
func (s suite) results(t *testing.T, uid int, inside bool) map[string]string {
	r := rig.New(t, uid)
	r.Workspace = r.Mkdir(outsideTmp(r) + "/w")
	r.Dir = r.Workspace
	install := exec.Command("sh", "-ec", s.install+`; mkdir tmp; chown -R "$1" .`, rig.Repo, fmt.Sprint(rig.Ordinary(), ":", map[bool]int{true: rig.OrdinaryID, false: os.Getegid()}[os.Geteuid() == 0]))
	install.Dir = r.Workspace
	r.Run(install).OK()
	run := r.Host
	if inside {
		run = gatedRig(r, goPolicy(r)).Inside
	}
	// In the background, so that no limit on one command's time applies.
	run(`export TMPDIR="$PWD/tmp"; (sh -c "$1" >results; : >over) </dev/null >log 2>&1 &`, s.run).OK()
	rig.Patiently(t, "the suite has run", func() bool { return r.Exists("over") })
	results := map[string]string{}
	for line := range strings.Lines(r.Read("results")) {
		outcome, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		results[name] = outcome
	}
	return results
}

func (s suite) compare(t *testing.T, users ...int) {
	outside := s.results(t, rig.Ordinary(), false)
	expected := regexp.MustCompile("^(" + strings.Join(s.differing, "|") + ")$")
	for _, uid := range slices.Compact(users) {
		inside, passed, differed := s.results(t, uid, true), 0, 0
		both := maps.Clone(outside)
		maps.Copy(both, inside)
		for _, name := range slices.Sorted(maps.Keys(both)) {
			switch {
			case inside[name] == outside[name] && inside[name] == "pass":
				passed++
			case inside[name] == outside[name]:
			case expected.MatchString(name):
				differed++
			default:
				t.Errorf("uid %d: %s: %s inside, %s outside", uid, name, cmp.Or(inside[name], "not run"), cmp.Or(outside[name], "not run"))
			}
		}
		if t.Logf("uid %d: of %d tests, %d pass on both sides and %d differ as stated", uid, len(both), passed, differed); passed < s.atLeast {
			t.Errorf("want at least %d to pass", s.atLeast)
		}
	}
}

func TestGateUnderCPythonsSuite(t *testing.T) {
	t.Parallel()
	suite{
		install: `cp "$0/integration/testdata/gate/suite.py" .`,
		run: `cd tmp && /usr/bin/python3 ../suite.py os posix shutil tempfile pathlib glob fileio file stat fcntl mmap filecmp fileinput \
			genericpath posixpath unicode_file unicode_file_functions tarfile zipapp mailbox dbm_dumb py_compile`,
		atLeast: 2000,
		differing: []string{
			// The setgid bit, and an owner that the user namespace lacks.
			`.*test_exist_ok_s_isgid_directory`, `.*test_chown_without_permission`,
			// Outside, the tests' user has no name.
			`test_pathlib.*test_(group|home|owner|expanduser)`, `.*test_(getgrouplist|initgroups|expanduser_pwd)`,
		},
	}.compare(t, rig.Ordinary(), os.Geteuid())
}

func TestGateUnderGosSuite(t *testing.T) {
	t.Parallel()
	suite{
		install: `cp -rL "$(go env GOROOT)/src/os" . && chmod -R u+w os && go test -c -vet=off -o os.test os`,
		run:     `cd os && ../os.test -test.v | tee ../output | sed -nE 's/^ *--- ([A-Z]+): (.*) \(.*/\L\1\E \2/p'`,
		atLeast: 1000,
	}.compare(t, rig.Ordinary(), os.Geteuid())
}

// gitScripts exercise the index, the work tree, references, objects and transport.
const gitScripts = `t0000 t0001 t0008 t0050 t0055 t1001 t1004 t1011 t1050 t1301 t1410 t1700 t2000 t2003 t2007 t2020 t2021 t2200 t2400 t2401 t2403
	t3000 t3030 t3200 t3210 t3400 t3501 t3600 t3700 t3903 t4102 t4115 t4122 t4129 t5000 t5300 t5304 t5502 t5605 t6400 t6415 t7001 t7102 t7300 t7700`

func TestGateUnderGitsSuite(t *testing.T) {
	t.Parallel()
	suite{
		install: `cp -r "$0/.cache/git-suite/." .`,
		run: `cd t && for n in ` + strings.Join(strings.Fields(gitScripts), " ") + `; do
			GIT_TEST_INSTALLED=/usr/bin sh $n-*.sh --no-chain-lint --verbose-log |
				sed -nE "s/^ok ([0-9]+) # (skip|SKIP).*/skip $n.\1/p; s/^ok ([0-9]+) .*/pass $n.\1/p; s/^not ok ([0-9]+) .*/fail $n.\1/p"
		done`,
		atLeast: 1000,
		differing: []string{
			// A setting that names a program or a path, or is unknown.
			`t0001\.[456]`, `t0008\.(36[569]|37[2578]|38[02]|394)`, `t2003\.9`, `t2400\.22`, `t3200\.(5[67]|6[0-4]|7[67]|8[23])`, `t3400\.30`,
			`t5000\.(49|5[0-47]|6[5-8])`, `t7300\.27`,
			// A hook, and a link in place of a git folder or out of one.
			`t2400\.(59|6[0-3])`, `t0001\.43`, `t0008\.395`, `t7700\.5`,
			// The setgid bit of core.sharedRepository.
			`t0001\.2[018]`, `t1301\..*`, `t1700\.26`, `t4129\.10`,
		},
	}.compare(t, rig.Ordinary())
}
