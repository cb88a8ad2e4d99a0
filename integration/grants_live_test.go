package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// residentShell is a shell inside that stands for an agent: it is started
// before a grant, and must feel it without being restarted.
type residentShell struct {
	r   *rig.Rig
	in  io.Writer
	out *bufio.Reader
}

func newResidentShell(r *rig.Rig) residentShell {
	cmd := r.Command("realmctl", "exec", "--background", "--", "sh")
	in, err := cmd.StdinPipe()
	rig.Must(r.T, err)
	s := residentShell{r, in, r.Start(cmd)}
	s.works("true")
	return s
}

func (s residentShell) run(script string) (output string, ok bool) {
	s.r.T.Helper()
	fmt.Fprintf(s.in, "{ %s\n} </dev/null 2>&1; echo \"status=$?\"\n", script)
	for {
		line, err := s.out.ReadString('\n')
		rig.Must(s.r.T, err)
		rest, status, ended := strings.Cut(line, "status=")
		if output += rest; ended {
			return output, status == "0\n"
		}
	}
}

func (s residentShell) works(script string, says ...string) {
	s.r.T.Helper()
	s.expect(true, script, says)
}

func (s residentShell) fails(script string, says ...string) {
	s.r.T.Helper()
	s.expect(false, script, says)
}

func (s residentShell) expect(want bool, script string, says []string) {
	s.r.T.Helper()
	if output, ok := s.run(script); ok != want || slices.ContainsFunc(says, func(part string) bool { return !strings.Contains(output, part) }) {
		s.r.T.Fatalf("%s: want success %v and %q, got %v and %q", script, want, says, ok, output)
	}
}

func savedPolicy(r *rig.Rig, workspace string) spec.Policy {
	var verdict struct{ Policy spec.Policy }
	r.Ctl("policy", "check", "--json", "--workspace", workspace).OK().JSON(&verdict)
	return verdict.Policy
}

func TestGrantsHostPortComesAndGoes(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		site := newLocalSite(r, false, http.HandlerFunc(saysHello))
		port := strconv.Itoa(site.port)
		get := "curl -fsS localhost:" + port
		agent := newResidentShell(r)
		agent.fails(get)
		r.Ctl("allow", "--host-port", port).OK().Says("allowed host port " + port + " until the session ends")
		agent.works(get, "hello")
		r.Ctl("allow").Says("host port "+port, "session")

		held := r.Start(r.Command("realmctl", "exec", "--", "bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/$0; echo open; cat <&3; echo cut", port))
		opened, _ := held.ReadString('\n')
		r.Ctl("revoke", "--host-port", port).Prints("revoked host port " + port)
		if cut, _ := held.ReadString('\n'); opened+cut != "open\ncut\n" {
			t.Errorf("an open connection printed %q", opened+cut)
		}
		agent.fails(get)
		r.Ctl("revoke", "--host-port", port).Refused(spec.NotFound)

		// A port that a command holds refuses the whole change, saved or not.
		_, err := r.Start(r.Command("realmctl", "exec", "--", "node", "-e", devServer, "127.0.0.1", "3000")).ReadString('\n')
		rig.Must(t, err)
		before := r.Read(r.Policy)
		r.Ctl("allow", "--save", "example.com:443", "--host-port", port+",3000").Refused(spec.PortUnavailable)
		r.Ctl("allow").Prints("no host is allowed")
		agent.fails(get)
		if status := r.Status(); status.State != tool.Active || r.Read(r.Policy) != before {
			t.Errorf("the session is %s, and the policy %s", status.State, r.Read(r.Policy))
		}
	})
}

func TestGrantsRevokeAndReloadAHost(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		site := newLocalSite(r, false, http.HandlerFunc(saysHello))
		entry := []spec.EgressEntry{{Host: siteName, Port: site.port, Private: true}}
		get := "curl -fsS " + site.url
		r.SetPolicy(map[string]any{"egressAllow": entry})
		r.Ctl("revoke", site.target).Refused(spec.RealmUnbound).Says("--save")
		upWithNames(r)
		agent := newResidentShell(r)
		agent.works(get, "hello")
		r.Ctl("revoke", site.target).OK().Says("until the session ends")
		r.Ctl("reload").OK().Says("has not changed", "still revoked for this session: "+site.target)
		agent.fails(get, "403")
		r.Ctl("allow", site.target).OK()
		agent.works(get, "hello")
		r.Ctl("revoke", "--save", site.target).OK().Says(r.Policy)
		agent.fails(get, "403")
		if len(savedPolicy(r, r.Workspace).EgressAllow) != 0 || r.Status().PolicyChanged {
			t.Errorf("the policy is %s", r.Read(r.Policy))
		}

		// What was saved is the file's, and ends when the file loses it.
		r.Ctl("allow", "--save", "--private", site.target).OK()
		r.SetPolicy(map[string]any{"shellEnabled": false, "hostPorts": []int{site.port}, "env": map[string]string{"STAGE": "two"}, "limits": map[string]int{"pids": 100}})
		r.Ctl("status").Says("realmctl reload")
		r.Ctl("reload").OK().Says("applied shellEnabled, egressAllow, hostPorts, env", "cannot apply limits live", "realmctl down")
		agent.fails(get, "403")
		agent.works(fmt.Sprint("curl -fsS localhost:", site.port), "hello")
		r.Inside(`echo "$STAGE $REALM"`).Prints("two 1")
		var again tool.Reloaded
		r.Ctl("reload", "--json").OK().JSON(&again)
		if status := r.Status(); len(again.Applied) != 0 || len(again.Pending) != 1 || !status.PolicyChanged || status.Limits.Pids.Value != 512 {
			t.Errorf("a second reload gave %+v, and the status %+v", again, status)
		}

		r.Write(r.Policy, `{"hostPorts": [],}`)
		r.Ctl("reload").Refused(spec.SchemaInvalid).Says("line 1")
		r.Write(r.Policy, `{}`)
		r.Ctl("reload").Refused(spec.PolicyDenied)
		agent.works(fmt.Sprint("curl -fsS localhost:", site.port), "hello")
		r.Ctl("audit").OK().Says("revoke", "reload")
	})
}

func TestGrantsSaveKeepsWhatIsInherited(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	other, tools, data := r.Mkdir(r.Home+"/other"), r.Mkdir(r.Home+"/tools"), r.Mkdir(r.Home+"/data")
	r.Write(tools+"/compiler", "compiles")
	r.Write(data+"/rows", " rows")
	r.SetPolicy(map[string]any{"workspaceRoots": []string{r.Workspace, other}, "mounts": []spec.Mount{{Source: tools}}, "hostPorts": []int{5432}})
	r.Ctl("allow", "--save", "--mount=~/data", "--host-port", "6379", "--git", "git.example.com", "--push", "agent/*", "--sign").OK().Says("rewound")
	if own := savedPolicy(r, r.Workspace); len(own.Mounts) != 2 || !slices.Equal(own.HostPorts, []int{5432, 6379}) || len(own.Git) != 1 || !own.Sign {
		t.Errorf("the workspace has %+v", own)
	}
	r.Ctl("run", "--", "cat", tools+"/compiler", data+"/rows").Prints("compiles rows")
	r.Ctl("revoke", "--save", "--mount", "../tools", "--host-port", "5432", "--git", "git.example.com", "--sign").OK()
	if own := savedPolicy(r, r.Workspace); len(own.Mounts) != 1 || !slices.Equal(own.HostPorts, []int{6379}) || len(own.Git) != 0 || own.Sign {
		t.Errorf("the workspace has %+v", own)
	}
	if shared := savedPolicy(r, other); len(shared.Mounts) != 1 || !slices.Equal(shared.HostPorts, []int{5432}) || len(shared.Git) != 0 {
		t.Errorf("another workspace has %+v", shared)
	}
	r.Ctl("policy", "check").OK().Says("leave out " + tools)
}

func TestGrantsRefuseBadInput(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	before := r.Read(r.Policy)
	for _, usage := range []string{"allow --push x", "allow --writable", "allow --private --sign", "allow --denied --sign", "allow --host-port http", "revoke", "revoke --save", "reload x"} {
		r.Ctl(strings.Fields(usage)...).Exits(2)
	}
	for args, code := range map[string]spec.Code{
		"--host-port 0": spec.SchemaInvalid, "--host-port 65536": spec.SchemaInvalid, fmt.Sprint("--host-port ", spec.ProxyPort): spec.PolicyDenied,
		"--git git@git.example.com": spec.SchemaInvalid, "--git https://git.example.com": spec.SchemaInvalid, "--git *.example.com": spec.SchemaInvalid,
		"--git git.example.com:a/b.git": spec.SchemaInvalid, "--git \x1b[2J.example.com": spec.SchemaInvalid, "--git git.example.com --push [": spec.SchemaInvalid,
		"--mount=": spec.SchemaInvalid, "--mount /absent": spec.NotFound, "--mount /": spec.PolicyDenied, "--mount /proc/1": spec.PolicyDenied,
		"--mount ~": spec.PolicyDenied, "--mount .": spec.PolicyDenied, "--mount /var": spec.PolicyDenied, "--mount ~/.config --writable": spec.PolicyDenied,
	} {
		r.Ctl(append([]string{"allow", "--save"}, strings.Fields(args)...)...).Refused(code).Omits("\x1b")
	}
	r.Ctl("allow", "--save", "--sign", "--workspace", r.Mkdir(r.Home+"/ungranted")).Refused(spec.PolicyDenied)
	if r.Read(r.Policy) != before {
		t.Errorf("the policy became %s", r.Read(r.Policy))
	}
	r.Ctl("reload").OK().Says("no session")
	r.Ctl("allow", "a.example.com:443", "*.example.com:443").OK()
	r.Ctl("revoke", "b.example.com:443").Refused(spec.NotFound).Says("*.example.com:443 covers it")
	r.Ctl("revoke", "a.example.com:443").OK().Says("still allowed by *.example.com:443")
}

func TestGrantsAreTheUsersAlone(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	c, err := r.Target().Open(t.Context(), client.Attached)
	rig.Must(t, err)
	defer c.Close()
	const port = `{"grants": {"hostPorts": [5432]}}`
	for name, params := range map[string]string{"allow": port, "revoke": port, "reload": `{}`} {
		request := client.Request{Tool: name, Params: json.RawMessage(params)}
		if err := c.Call(t.Context(), request, nil); err == nil || !strings.Contains(err.Error(), "no tool named") {
			t.Errorf("an agent's %s: %v", name, err)
		}
		request.User = true
		rig.Must(t, c.Call(t.Context(), request, nil))
	}
}
