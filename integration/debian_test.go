package integration

import (
	"archive/tar"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	it "realm/internal/imagetest"
	"realm/spec"
)

func TestAddedPackagesWorkAsIfInstalled(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		newAptRepo(r).publishGreeter()
		r.Run(r.Command("sh", "-c", "umask 077; realmctl packages add realm-greet")).OK().
			Says("added realm-greet 1:1.0", "added librealmgreet1", "realm-greet has maintainer scripts, which were not run: postinst (alternatives, users)").
			Omits("librealmgreet-dev").Omits("librealmgreet1 has maintainer")
		r.Inside("realm-greet; realm-hi; cat /etc/realm-greet.link /opt/greet/data /etc/alternatives/realm-note").Prints("hello\nhello\nloud\ndata\nnote")
		r.Inside("cat /etc/passwd").OK().Omits("replaced")
		r.Inside("touch /usr/bin/x || touch /opt/x || touch /opt/greet/x || echo >> /usr/bin/realm-greet").Fails()

		// The session is live by now, and so is a command in it.
		waiting := r.Start(r.Command("realmctl", "exec", "--", "sh", "-c", "echo ready; until test -e /usr/include/realmgreet/greet.h; do sleep 0.05; done; echo seen"))
		_, _ = waiting.ReadString('\n')
		r.Ctl("packages", "add", "librealmgreet-dev").OK().Says("the live session has the change")
		if line, _ := waiting.ReadString('\n'); line != "seen\n" {
			t.Errorf("the running command printed %q", line)
		}
		r.Write("main.c", "#include <greet.h>\n#include <stdio.h>\nint main(void) { puts(greet()); }\n")
		r.Inside("cc main.c $(pkg-config --cflags --libs realmgreet) -o /tmp/main && /tmp/main").Prints("hello")
		r.Ctl("packages", "list").OK().Says("as a dependency", "by name", "postinst")

		r.Ctl("fork", "new", "try").OK()
		r.Ctl("--fork", "try", "exec", "--", "realm-greet").Prints("hello")
		r.Ctl("--fork", "try", "packages", "add", "realm-greet").Refused(spec.PolicyDenied)
		other := r.Mkdir(r.Home + "/other")
		r.SetPolicy(map[string]any{"workspaceRoots": []string{r.Workspace, other}})
		r.Ctl("--workspace", other, "run", "--", "realm-greet").Exits(127)
		r.Host("realm-greet").Exits(127)
		if r.Exists(r.Base+"/script-ran") || r.Exists(r.Base+"/hook-ran") {
			t.Error("a maintainer script or one of apt's hooks ran")
		}

		r.Ctl("packages", "remove", "librealmgreet1").Refused(spec.NotFound)
		r.Ctl("packages", "remove", "realm-greet").OK().Says("removed realm-greet", "the fork try has the change").Omits("removed librealmgreet1")
		r.Inside("/tmp/main; ls -d /usr/bin/realm-greet /etc/realm-greet.* /opt 2>/dev/null; true").Prints("hello")
		r.Ctl("--fork", "try", "exec", "--", "realm-greet").Exits(127)
		r.Ctl("packages", "remove", "--all").OK().Says("removed librealmgreet1")
		r.Inside("/tmp/main").Exits(127)
		r.EndSessions()
		r.Ctl("packages", "remove", "--all", "--workspace", r.Workspace).OK()
		if store := r.State + "/packages/" + r.Target().Key(); r.Exists(store) {
			t.Errorf("%s is left", store)
		}
	})
}

func TestPruneFreesThePackagesDownloads(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		a := newAptRepo(r)
		a.publishScript("realm-one", "")
		a.publishScript("realm-two", "")
		r.Ctl("packages", "add", "realm-one", "realm-two").OK()
		store := r.State + "/packages/" + r.Target().Key()
		caches := []string{store + "/archives", r.State + "/packages/apt", r.Mkdir(store + "/layers/interrupted")}
		r.Ctl("prune", "--dry-run").OK().Says("downloads of packages")
		if !r.Exists(caches[0]) {
			t.Error("a dry run removed the downloads")
		}
		r.Ctl("prune").OK().Says("downloads of packages")
		if i := slices.IndexFunc(caches, r.Exists); i >= 0 {
			t.Errorf("%s is left", caches[i])
		}
		r.Inside("realm-one; realm-two").Prints("realm-one\nrealm-two")
		r.Ctl("packages", "remove", "realm-one").OK()
		r.Inside("realm-one 2>/dev/null || realm-two").Prints("realm-two")
	})
}

func TestBadPackagesChangeNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		a := newAptRepo(r)
		canary := r.Write(r.Home+"/outside/canary", "safe")
		a.publishScript("realm-odd", "",
			debFile{tar.Header{Name: "./usr/bin/realm-suid", Mode: 0o6777}, "x"},
			debFile{Header: tar.Header{Typeflag: tar.TypeChar, Name: "./usr/bin/sh"}},
			shippedLink("./usr/share/realm-out", filepath.Dir(canary)), shipped("./usr/share/realm-out/canary", "broken"),
			shipped("."+r.Workspace+"/planted", "x"), shipped("./\x1b[2Jtop", "x"))
		a.publishScript("realm-climbs", "", shipped("./usr/../../../../../../../.."+canary, "broken"))
		a.publishScript("realm-links", "", debFile{Header: tar.Header{Typeflag: tar.TypeLink, Name: "./usr/bin/realm-shadow", Linkname: "./etc/hostname"}})
		a.publishScript("realm-needs", "Depends: realm-absent\n")
		forged := a.publishScript("realm-forged", "")
		r.Write(forged, strings.Replace(r.Read(forged), "echo", "exec", 1))

		r.Ctl("packages", "add", "realm-odd").OK().Says("realm-suid: its setuid", "/usr/bin/sh: a device", "canary: outside").Omits("\x1b")
		r.Ctl("packages", "add", "realm-climbs").Refused(spec.PathEscape)
		r.Ctl("packages", "add", "realm-links").Refused(spec.PathEscape)
		r.Ctl("packages", "add", "realm-needs").Refused(spec.NotFound).Says("realm-absent")
		r.Ctl("packages", "add", "realm-forged").Refused(spec.IOFailed).Says("Hash Sum mismatch")
		r.Ctl("packages", "add", "realm.odd").Refused(spec.NotFound)
		for _, name := range []string{"-oDir=/", "./x.deb", "bash-", "realm-*", "?essential"} {
			r.Ctl("packages", "add", "--", name).Refused(spec.SchemaInvalid)
		}
		r.Inside("realm-odd; stat -c %a /usr/bin/realm-suid; ls").Prints("realm-odd\n755")
		if layers, _ := os.ReadDir(r.State + "/packages/" + r.Target().Key() + "/layers"); r.Read(canary) != "safe" || len(layers) != 1 {
			t.Errorf("the canary says %q, and there are %d layers", r.Read(canary), len(layers))
		}

		// The same repository, no longer taken on trust.
		a.publishScript("realm-plain", "")
		a.source("file:" + a.dir)
		r.Ctl("packages", "add", "realm-plain").Fails().Says("not signed")
		a.source("[trusted=yes] file:" + a.dir)
		r.Ctl("packages", "add", "realm-plain", "bash").OK().Says("bash is on the system already")

		r.Run(r.Command("env", "PATH="+rig.Bin, "realmctl", "packages", "add", "realm-odd")).Refused(spec.NotFound).Says("apt-get")
		r.Run(r.Command("env", "APT_CONFIG="+r.Write("apt.conf", ""), "realmctl", "packages", "add", "realm-odd")).Refused(spec.PolicyDenied)
		r.Run(r.Command("env", "PATH="+rig.Bin, "realmctl", "packages", "remove", "--all")).OK()
	})
}

func TestPackagesLeaveThePolicysMountsAlone(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		a := newAptRepo(r)
		a.publishScript("realm-tool", "", shipped("./opt/data/file", "package"), shipped("./opt/tool/file", "package"), shipped("./usr/src/file", "package"))
		data := filepath.Dir(r.Write(r.Home+"/data/file", "mount"))
		r.Write(data+"/.env", "KEY=secret")
		r.SetPolicy(map[string]any{"mounts": []spec.Mount{{Source: data, Target: "/opt/data"}, {Source: data, Target: "/usr/src"}}})
		r.Ctl("packages", "add", "realm-tool").OK()
		r.Inside("realm-tool; cat /opt/data/file /usr/src/file /opt/tool/file").Prints("realm-tool\nmountmountpackage")
		r.Inside("cat /usr/src/.env || cat /opt/data/.env").Fails().Omits("secret")

		// No overlay can give /usr a new name without hiding the mount in it.
		a.publishScript("realm-top", "", shipped("./usr/realm-top/file", ""))
		r.Ctl("packages", "add", "realm-top").OK().Says("could not take the change", "/usr/realm-top cannot be added beside the mount of /usr/src")
		r.Inside("realm-tool; ! realm-top").OK().Says("realm-tool")
		r.Ctl("down").OK()
		r.SetPolicy(nil)

		// Taking the layer away would take a later mount with it.
		r.Inside("realm-top").OK()
		r.SetPolicy(map[string]any{"mounts": []spec.Mount{{Source: data, Target: "/usr/src"}}})
		r.Ctl("reload").OK().Says("applied mounts")
		r.Ctl("packages", "remove", "--all").OK().Says("could not take the change", "realmctl down")
		r.Inside("realm-top; cat /usr/src/file; ! cat /usr/src/.env").Prints("realm-top\nmount")
	})
}

func TestAptInsideNamesThePackagesCommand(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for _, script := range []string{"apt-get install -y jq libpq-dev", "apt install jq libpq-dev", "sudo apt-get -q install jq 'libpq-dev'", "apt-get update && apt-get install jq libpq-dev"} {
			r.Inside(script).Fails().Says("notice: ", "`realmctl packages add jq libpq-dev`").Omits("--mount")
		}
		// An agent inside sees only what apt prints.
		r.Inside("apt-get install jq; true").OK().Says("realmctl packages add NAME")
		r.Inside("grep 'apt-get install jq' /dev/null").Exits(1).Unhindered()
	})
}

func TestPackagesOnAnImage(t *testing.T) {
	registry, status := it.NewRegistry(t), "Package: realm-base\nStatus: install ok installed\nArchitecture: all\nVersion: 1\n\n"
	system := layerOf(t, it.BusyBox(t)...)
	debian := registry.Push("debian:1", it.Image(t, nil, system, layerOf(t,
		it.File("etc/os-release", "ID=debian\nVERSION_ID=1\n"), it.File("var/lib/dpkg/status", status), it.File("etc/realm.d/own", "own\n"))))
	other := registry.Push("other:1", it.Image(t, nil, system))
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"image": debian})
		// The host's sources are for another release, and are not even asked.
		r.Ctl("packages", "add", "realm-tool").Refused(spec.PolicyDenied).Says("debian 1", "APT_CONFIG")
		newAptRepo(r).publishScript("realm-tool", "Depends: realm-base\n", shipped("./etc/realm.d/added", "added\n"))
		r.Ctl("packages", "add", "realm-tool").OK()
		r.Ctl("run", "--", "sh", "-c", "realm-tool; cat /etc/realm.d/*").Prints("realm-tool\nadded\nown")

		r.SetPolicy(map[string]any{"image": other})
		r.Ctl("run", "--", "true").Refused(spec.SandboxStartFailed).Says("were added for " + debian)
		r.Ctl("packages", "add").Refused(spec.PolicyDenied).Says("not a system of Debian packages")
		r.Ctl("packages", "remove", "--all").OK()
		r.Ctl("run", "--", "true").OK()
	})
}
