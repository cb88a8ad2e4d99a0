package integration

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

// serveSSH gives each connection to port 22 to a real sshd, which lets in the
// key that it returns, in the workspace, as the user me.
func (w *internet) serveSSH() (key string) {
	r, dir := w.r, w.r.Mkdir(w.r.Base+"/sshd")
	asMe := []string{
		"LD_PRELOAD=libnss_wrapper.so", "NSS_WRAPPER_GROUP=" + r.Write(dir+"/group", fmt.Sprintf("me:x:%d:\n", r.GID)),
		"NSS_WRAPPER_PASSWD=" + r.Write(dir+"/passwd", fmt.Sprintf("me:x:%d:%d::%s:/bin/sh\n", r.UID, r.GID, dir)),
	}
	for _, name := range []string{"/host", "/user"} {
		r.Run(r.Command("env", append(asMe, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", dir+name)...)).OK()
	}
	go func() {
		for {
			conn, err := w.ssh.Accept()
			if err != nil {
				return
			}
			socket, _ := conn.(*net.TCPConn).File()
			cmd := r.Command("/usr/sbin/sshd", "-i", "-f", os.DevNull, "-h", dir+"/host", "-o", "AuthorizedKeysFile="+dir+"/user.pub", "-o", "StrictModes=no")
			cmd.Env = append(cmd.Env, asMe...)
			cmd.Stdin, cmd.Stdout = socket, socket
			_ = cmd.Run()
			socket.Close()
			conn.Close()
		}
	}()
	return r.Read(dir + "/user")
}

func TestNamesServeSSH(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	w := newInternet(r, nil)
	w.up(map[string]any{"env": map[string]string{"SSH_KEY": w.serveSSH()}})
	const ssh = `umask 077; printf %s "$SSH_KEY" > /tmp/key; ssh -i /tmp/key -o StrictHostKeyChecking=no "$@" me@git.example.com echo hello`
	r.Inside(ssh).Fails().Says("Could not resolve", "realmctl allow git.example.com:22")
	r.Ctl("allow", "git.example.com:22").OK()
	r.Inside(ssh).Prints("hello")
	r.Inside(ssh, "-p", "443").Fails().Says("notice: EGRESS_DENIED: git.example.com:443 is not in egressAllow")
	r.Ctl("allow", "git.example.com:23").OK()
	r.Inside(ssh, "-p", "23").Fails().Says("notice: EGRESS_FAILED: cannot reach git.example.com:23")
}

// listenEverywhere takes, on every address, the ports that names use, and
// requires that its own server and the allowed one are both reached.
const listenEverywhere = `
import socket, sys, urllib.request
held = [socket.socket(), socket.socket(), socket.socket(type=socket.SOCK_DGRAM), socket.socket()]
for s, port in zip(held, (80, 443, 53, 53)):
    s.bind(("0.0.0.0", port))
held[0].listen()
socket.create_connection(("localhost", 80)).send(b"own")
print(held[0].accept()[0].recv(3).decode(), urllib.request.urlopen("http://" + sys.argv[1], timeout=30).read().decode())`

func TestNamesLeaveEveryPortFree(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		w := newInternet(r, http.HandlerFunc(saysHello))
		w.up(map[string]any{"egressAllow": []spec.EgressEntry{{Host: "*.example.com", Port: 80}}})
		r.Inside(noProxy+`curl -fsS "$1" && python3 -c "$2" "$1"`, siteName, listenEverywhere).Prints("helloown hello")
		r.Inside(noProxy+`RES_OPTIONS=use-vc getent hosts "$1"`, otherSiteName).OK().Says("127.77.")

		const byAddress = noProxy + `curl -fsS "$1"`
		w.host(byAddress, publicAddress).Prints("hello")
		r.Inside(byAddress, publicAddress).Exits(7)
		r.Ctl("allow", publicAddress+":80").OK()
		r.Inside(byAddress, publicAddress).Prints("hello")
		r.Inside(byAddress, publicAddress+":443").Fails().Says("EGRESS_DENIED")
		r.Ctl("revoke", publicAddress+":80").OK()
		r.Inside(byAddress, publicAddress).Fails().Says("EGRESS_DENIED")

		r.Inside(`getent hosts leak.example.org`).Exits(2).Says("notice: EGRESS_DENIED: leak.example.org")
		r.Inside(`ip route add default dev lo`).Fails().Says("not permitted")
		if w.lookedUp("leak") || w.lookedUp(otherSiteName) || !w.lookedUp(siteName) {
			t.Errorf("want only the name that was connected to looked up: %q", w.looked)
		}
		if all := strings.Join(egressLines(r), ""); !strings.Contains(all, `"via":"direct"`) || !strings.Contains(all, `"via":"dns"`) {
			t.Errorf("the audit log has:\n%s", all)
		}
	})
}

// withoutNetfilter runs a program as on a kernel that has none.
const withoutNetfilter = `
#include <errno.h>
#include <linux/netlink.h>
#include <seccomp.h>
#include <sys/socket.h>
#include <unistd.h>
int main(int argc, char **argv) {
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), SCMP_SYS(socket), 2, SCMP_A0(SCMP_CMP_EQ, AF_NETLINK), SCMP_A2(SCMP_CMP_EQ, NETLINK_NETFILTER));
	return seccomp_load(filter) || execvp(argv[1], argv + 1);
}`

func TestNamesWorkWithoutNetfilter(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	w := newInternet(r, http.HandlerFunc(saysHello))
	r.SetPolicy(map[string]any{"egressAllow": []spec.EgressEntry{{Host: "*.example.com", Port: 80}}})
	w.host(`cc -o "$1/without" "$2" -lseccomp && "$1/without" realmctl up`, r.Base, r.Write(r.Base+"/without.c", withoutNetfilter)).OK()
	r.Inside(noProxy+`python3 -c "$2" "$1"`, siteName, strings.ReplaceAll(listenEverywhere, "53", "0")).Fails().Says("notice: PORT_UNAVAILABLE")
	r.Inside(noProxy+`curl -fsS "$1"`, siteName).Prints("hello")
	r.Inside(noProxy + `curl -fsS example.org`).Exits(6).Says("notice: EGRESS_DENIED")
}
