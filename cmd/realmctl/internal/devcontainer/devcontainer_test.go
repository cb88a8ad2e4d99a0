package devcontainer

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"realm/spec"
)

// workspaceWith makes a link of each content that starts with "-> ".
func workspaceWith(t *testing.T, files map[string]string) Workspace {
	t.Helper()
	root := filepath.Join(spec.Resolve(t.TempDir()), "app")
	for name, content := range files {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return Workspace{Root: root, ID: "id", Rules: spec.NewRules(&spec.Policy{})}
}

func TestPlan(t *testing.T) {
	t.Setenv("TOKEN", "secret")
	w := workspaceWith(t, map[string]string{".devcontainer.json": "\ufeff" + `{
		// A comment, and trailing commas.
		"image": "registry.example.com/base:${localEnv:TOKEN:1}", /* another */
		"containerEnv": {"PATH": "/a:${containerEnv:PATH}", "T": "${localEnv:TOKEN}", "HOME": "/root", "N": "${localWorkspaceFolderBasename}-${devcontainerId}", "A=B": ""},
		"remoteEnv": {"PATH": "${containerEnv:PATH}:/b", "D": "${containerEnv:NONE:x:y} ${SHELL}", "U": null},
		"forwardPorts": [3000, "localhost:3001", "db:5432", 70000], "appPort": "8080:80",
		"postCreateCommand": {"b": ["make", "${env:TOKEN}"], "a": "echo ${containerEnv:N}"}, "onCreateCommand": "first", "postStartCommand": "",
		"mounts": ["source=/,target=/host,type=bind"], "features": {"registry.example.com/node:1": {}}, "initializeCommand": "id",
	} // with no line break`})
	p, err := w.Load("")
	if err != nil {
		t.Fatal(err)
	}
	p.Resolve(map[string]string{"PATH": "/bin"})
	var ignored []string
	for _, i := range p.Ignored {
		ignored = append(ignored, i.Key)
	}
	for _, pair := range [][2]any{
		{p.Image, "registry.example.com/base:1"},
		{p.Env, map[string]string{"PATH": "/a:/bin:/b", "N": "app-id", "D": "x:y ${SHELL}"}},
		{p.Ports, []Port{{3000, 3000}, {3001, 3001}, {80, 8080}}},
		{p.Commands, []Command{
			{"onCreateCommand", []string{"/bin/sh", "-c", "first"}},
			{"postCreateCommand.a", []string{"/bin/sh", "-c", "echo app-id"}},
			{"postCreateCommand.b", []string{"make", ""}},
		}},
		{ignored, []string{
			"containerEnv.A=B", "containerEnv.T", "containerEnv.HOME", "remoteEnv.U", "forwardPorts db:5432", "forwardPorts 70000",
			"${localEnv:TOKEN} in postCreateCommand.b", "features (registry.example.com/node:1)", "initializeCommand", "mounts",
		}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("got %+v, want %+v", pair[0], pair[1])
		}
	}
}

func TestRefusals(t *testing.T) {
	const file, built = ".devcontainer/devcontainer.json", `{"build": {"dockerfile": "Dockerfile"}}`
	dockerfile := func(text string) map[string]string {
		return map[string]string{file: built, ".devcontainer/Dockerfile": text, ".env": "KEY=secret", "../outside": "FROM scratch"}
	}
	for _, c := range []struct {
		want  spec.Code
		files map[string]string
	}{
		{spec.NotFound, map[string]string{"README": ""}},
		{spec.SchemaInvalid, map[string]string{".devcontainer/a/devcontainer.json": "{}", ".devcontainer/b/devcontainer.json": "{}"}},
		{spec.SchemaInvalid, map[string]string{file: `{"image": `}},
		{spec.SchemaInvalid, map[string]string{file: `[]`}},
		{spec.SchemaInvalid, map[string]string{file: `{"postCreateCommand": 1}`}},
		{spec.SchemaInvalid, map[string]string{file: `{"image": "oci:/home/user/image"}`}},
		{spec.SchemaInvalid, map[string]string{file: `{"image": "--state-dir=/"}`}},
		{spec.SchemaInvalid, map[string]string{file: `{"image": "example.com/${localEnv:TOKEN}"}`}},
		{spec.LimitExceeded, map[string]string{file: strings.Repeat(" ", maxFileBytes) + "{}"}},
		{spec.PathEscape, map[string]string{file: "-> ../../outside", "../outside": "{}"}},
		{spec.PathEscape, map[string]string{file: `{"dockerFile": "../../outside"}`, "../outside": "FROM scratch"}},
		{spec.PathEscape, map[string]string{file: `{"build": {"dockerfile": "Dockerfile", "context": "../.."}}`, ".devcontainer/Dockerfile": ""}},
		{spec.PathEscape, dockerfile("-> ../../outside")},
		{spec.CredentialPathDenied, dockerfile("-> ../.env")},
		{spec.PolicyDenied, dockerfile("FROM oci-archive:/home/user/image.tar")},
		{spec.PolicyDenied, dockerfile("FROM scratch\nRUN \\\n --network=host true")},
	} {
		if _, err := workspaceWith(t, c.files).Load(""); spec.CodeOf(err) != c.want {
			t.Errorf("%.100q: got %v, want %s", c.files, err, c.want)
		}
	}
	if p, err := workspaceWith(t, dockerfile("FROM scratch\n# RUN --network=host\nRUN mkdir /x")).Load(""); err != nil || p.Build.Context != ".devcontainer" {
		t.Errorf("the control: %+v, %v", p, err)
	}
}

func TestTheContextIsTheDockerfilesFolderUnlessNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"build": {"dockerfile": "../Dockerfile"}}`:                 ".",
		`{"dockerFile": "../docker/Dockerfile"}`:                     "docker",
		`{"build": {"dockerfile": "../Dockerfile", "context": "."}}`: ".devcontainer",
	} {
		p, err := workspaceWith(t, map[string]string{".devcontainer/devcontainer.json": text, "Dockerfile": "", "docker/Dockerfile": ""}).Load("")
		if err != nil {
			t.Fatal(err)
		}
		if p.Build.Context != want {
			t.Errorf("%s: the context is %q", text, p.Build.Context)
		}
	}
}

func TestHostReach(t *testing.T) {
	for text, want := range map[string]bool{
		"# a note \\\nRUN --network=host true":         true,
		"RUN \\\n# a note\n\n --network=host true":     true,
		"# escape=`\nRUN `\r\n --network=host true":    true,
		"ONBUILD run --mount=type=tmpfs --device=x ls": true,
		`RUN --network="host" true \`:                  true,
		"FROM --platform=linux docker-archive:a/b.tar": true,
		"ARG BASE=oci:images/dev\nFROM $BASE":          true,
		"COPY --from=dir:/images/dev / /":              true,
		"RUN --mount=type=bind,from=oci:/dev ls":       true,

		`RUN echo "dir:/tmp" && tool --device x`:         false,
		"FROM example.com/oci:1 AS a\nCOPY --from=a . .": false,
		"RUN --network=none true":                        false,
	} {
		if found := hostReach(&Build{Text: text}); (found != "") != want {
			t.Errorf("%q: found %q", text, found)
		}
	}
	if hostReach(&Build{Args: map[string]string{"BASE": "oci:images/dev"}}) == "" {
		t.Error("an argument named an image of the host")
	}
}

func TestTheContextHasNoCredentials(t *testing.T) {
	w := workspaceWith(t, map[string]string{
		"a/main.c": "code", "a/.env": "KEY=secret", ".ssh/config": "", "tls.pem": "-----BEGIN PRIVATE KEY-----\n", "link": "-> a/.env", ".dockerignore": "-> /etc/passwd",
	})
	c, to := copier{Workspace: w}, t.TempDir()
	if err := c.copy(".", to); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"a/main.c": true, "a/.env": false, ".ssh": false, "tls.pem": false, "link": false, ".dockerignore": false} {
		if _, err := os.Stat(filepath.Join(to, name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
