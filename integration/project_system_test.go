package integration

import (
	"os"
	"path/filepath"
	"testing"

	"realm/integration/internal/rig"
)

// moveHome puts a rig where homes are: inside, /tmp is the sandbox's own, and takes no link.
func moveHome(r *rig.Rig) {
	base := outsideTmp(r)
	r.Host(`cp -a "$HOME" "$1"/home`, base).OK()
	for _, path := range []*string{&r.Workspace, &r.Dir, &r.Policy, &r.State, &r.Home} {
		*path = base + (*path)[len(r.Base):]
	}
	r.Env = append(r.Env, "HOME="+r.Home)
	r.T.Cleanup(r.EndSessions)
}

func putOnPath(r *rig.Rig, dir string) {
	r.Env = append(r.Env, "PATH="+dir+":"+r.Host("echo $PATH").Text())
}

func writeProgram(r *rig.Rig, path, text string) { rig.Must(r.T, os.Chmod(r.Write(path, text), 0o755)) }

func TestToolchainsWorkBehindALinkedHome(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		moveHome(r)
		linked := filepath.Dir(r.Home) + "/link"
		rig.Must(t, os.Symlink("home", linked))
		r.Env = append(r.Env, "HOME="+linked)
		writeProgram(r, r.Home+"/.next/versions/1/next", "#!/bin/sh\necho next\n")
		writeProgram(r, r.Home+"/.next/libexec/run", "#!/bin/sh\nexec "+r.Home+"/.next/versions/1/next\n")
		writeProgram(r, r.Home+"/.next/shims/next", "#!/bin/sh\nexec "+linked+"/.next/libexec/run\n")
		writeProgram(r, "check", "#!"+linked+"/project/.venv/bin/python\nprint(42)\n")
		r.Write(r.Home+"/.next/login", "hunter2")
		r.Write(r.Home+"/.next/versions/1/.netrc", "hunter2")
		putOnPath(r, linked+"/.next/shims")
		r.Host(`v=$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())'); mkdir -p ~/py/bin ~/py/lib
			cp /usr/bin/python$v ~/py/bin; ln -s /usr/lib/python$v ~/py/lib; ~/py/bin/python$v -m venv --without-pip .venv`).OK()
		initAnew(r).Says("granted next", "the Python of .venv")
		r.Inside("next; ./check").Prints("next\n42")
		for _, home := range []string{r.Home, linked} {
			r.Denied("cat " + home + "/.next/login")
			r.Denied("cat " + home + "/.next/versions/1/.netrc")
		}
	})
}

func TestPackageManagersKeepTheirRegistries(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Write(r.Home+"/.npmrc", "registry=https://npm.example.com/\n//npm.example.com/:_authToken=hunter2\n")
		r.Write(r.Home+"/.config/pip/pip.conf", "[global]\nindex-url = https://me:hunter2@pip.example.com/\n")
		r.Write("own/.npmrc", "registry=https://own.example.com/\n")
		r.Write("own/package.json", "{}")
		r.Write(r.Home+"/.m2/settings.xml", "<settings><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://m.example.com/</url></mirror></mirrors></settings>")
		r.Write(r.Home+"/.m2/repository/example/parent/1/parent-1.pom", "<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>parent</artifactId><version>1</version><packaging>pom</packaging></project>")
		r.Write("pom.xml", "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><packaging>pom</packaging><parent><groupId>example</groupId><artifactId>parent</artifactId><version>1</version><relativePath/></parent></project>")
		initAnew(r).Says("Maven's local repository")
		r.Inside("npm config get registry; cd own; npm config get registry").Prints("https://npm.example.com/\nhttps://own.example.com/")
		r.Inside("pip config list; env; cat /.realm/npmrc").OK().Says("https://pip.example.com/").Omits("hunter2")
		r.Inside("mvn -B --offline validate").OK()
		r.Denied("touch " + r.Home + "/.m2/repository/new")
	})
}

func TestEtcHasWhatPackagesPutThereAndNoMore(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		const public = "getent rpc 100003; cat /etc/ethertypes /etc/dpkg/dpkg.cfg"
		r.Inside(public).Prints(r.Host(public).OK().Text())
		r.Denied("test -e /etc/shadow")
		r.Denied("test -e /etc/subuid")
		r.Inside("touch /etc/ethertypes").Fails()
	})
}

func TestTheCallersSettingsApplyInside(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"env": map[string]string{"NO_COLOR": "policy"}})
		r.Ctl("up").OK()
		r.Host(`printf 'homely|known to no distribution,\n\tcolors#88,\n' | tic -o ~/.terminfo -`).OK()
		r.Env = append(r.Env, "TZ=Asia/Kathmandu", "COLORTERM=truecolor", "LC_TIME=POSIX", "NO_COLOR=caller", "LC_TOKEN=hunter2", "TERM=homely")
		r.Inside("date -d @1700000000 +%H:%M; echo $COLORTERM $LC_TIME $NO_COLOR $LC_TOKEN").Prints("03:58\ntruecolor POSIX policy")
		startOnTerminal(t, r, r.Command("realmctl", "exec", "sh", "-c", "echo colours=$(tput colors)")).expect("colours=88")
	})
}

func TestThreadsGoUpToTheProcessLimit(t *testing.T) {
	t.Parallel()
	const threads = `ulimit -s 8192; python3 -c 'import threading, time
for _ in range(450): threading.Thread(target=time.sleep, args=[60], daemon=True).start()'`
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		for _, gate := range []string{"required", "off"} {
			r.SetPolicy(map[string]any{"writeGate": gate, "limits": map[string]any{"pids": 512, "memoryBytes": 256 << 20}})
			r.Inside(threads).OK()
			r.Ctl("down").OK()
		}
	})
}
