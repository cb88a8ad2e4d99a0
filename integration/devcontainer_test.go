package integration

import (
	"fmt"
	"net"
	"testing"

	"realm/integration/internal/rig"
	it "realm/internal/imagetest"
	"realm/spec"
)

func TestDevcontainerIsTakenOnlyWithConsent(t *testing.T) {
	system := it.Image(t, []string{"PATH=/image/bin:/bin"}, layerOf(t, it.BusyBox(t)...), layerOf(t, it.File("etc/version", "dev")))
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		registry := it.NewRegistry(t)
		image := registry.Push("dev:1", system)
		free, err := net.Listen("tcp", "127.0.0.1:0")
		rig.Must(t, err)
		port := free.Addr().(*net.TCPAddr).Port
		free.Close()
		r.Env = append(r.Env, "TOKEN=s3cret")
		r.Write(r.Home+"/private", "s3cret")
		r.Write(".devcontainer/devcontainer.json", fmt.Sprintf(`{
			// The image of the team.
			"image": %q, "forwardPorts": [%d, "db:5432"],
			"containerEnv": {"LEAK": "${localEnv:TOKEN}", "TITLE": "\u001b]0;x\u0007"},
			"remoteEnv": {"PATH": "${containerEnv:PATH}:${containerWorkspaceFolder}/tools"},
			"initializeCommand": "touch %[3]s/ran", "mounts": ["source=%[3]s,target=/host,type=bind"], "runArgs": ["--privileged"], "\u001b[2J": 1,
			"onCreateCommand": "cat /etc/version >made; echo $TITLE",
			"postCreateCommand": ["sh", "-c", "cat %[3]s/private /host/private >>made; echo $LEAK${localEnv:TOKEN} >>made; test -e go"],
			"postStartCommand": "touch started",
		}`, image, port, r.Home))
		policy, asked := r.Read(r.Policy), registry.Requests("/")

		r.Feed("y\n", "init", "--devcontainer").Refused(spec.ConfirmationRequired).
			Says("image: "+image, fmt.Sprint("port: ", port), "variable: PATH=", "as onCreateCommand: cat /etc/version", "initializeCommand: ", "mounts: ", "runArgs: ", "containerEnv.LEAK", "db:5432").
			Omits("\x1b").Omits("s3cret")
		r.Ctl("init", "--devcontainer", "--dry-run", "--json").OK().Says(`"applied":false`)
		declined := startOnTerminal(t, r, r.Command("realmctl", "init", "--devcontainer"))
		declined.expect("[y/N]")
		declined.send("\n")
		declined.expect("nothing was changed")
		if r.Read(r.Policy) != policy || registry.Requests("/") != asked || r.Exists("made") {
			t.Fatal("something was done without consent")
		}

		// A session on the host's system must not run the set-up.
		r.Ctl("up").OK()
		r.Ctl("init", "--devcontainer", "--yes").Fails().Says("postCreateCommand ended with status 1").Omits("\x1b")
		r.Host("test -e started").Fails()
		r.Inside("touch go /tmp/same-session").OK()
		r.Ctl("init", "--devcontainer", "--yes").OK()
		r.Inside(`cat made; ls started /tmp/same-session >/dev/null && echo "$PATH"`).Prints("dev\n/image/bin:/bin:" + r.Workspace + "/tools:/.realm/bin")
		r.Ctl("forward").OK().Says(fmt.Sprint("127.0.0.1:", port))
		if file, err := spec.ParsePolicy([]byte(r.Read(r.Policy))); err != nil || file.Base.Image != "" || len(file.Base.Env)+len(file.For(r.Workspace).Mounts) > 0 || r.Exists(r.Home+"/ran") {
			t.Errorf("more was taken than shown (%v):\n%s", err, r.Read(r.Policy))
		}

		// The workspace's PATH neither grows with each run, nor reaches other workspaces.
		r.Write(".devcontainer/devcontainer.json", `{"containerEnv": {"PATH": "/its/own:${containerEnv:PATH}"}}`)
		r.Ctl("init", "--devcontainer", "--yes").OK()
		r.Ctl("init", "--devcontainer", "--yes").OK()
		r.Inside("echo $PATH").Prints("/its/own:/image/bin:/bin:/.realm/bin")
		r.Ctl("init", "--toolchains").OK().Says("set PATH=").Omits("/its/own")

		r.Write(".devcontainer/devcontainer.json", `{"build": {"dockerfile": "../Dockerfile"}}`)
		r.Write("Dockerfile", "FROM scratch\n")
		r.Run(r.Command("env", "PATH="+rig.Bin, "realmctl", "init", "--devcontainer", "--yes")).Refused(spec.NotFound).Says("neither Podman nor Docker")
	})
}
