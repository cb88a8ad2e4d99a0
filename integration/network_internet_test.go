package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
)

// publicAddress is where every name leads on a test's internet. It is set aside
// for documentation, and counts as public.
const publicAddress = "203.0.113.10"

// holdNamespaces hands the test its sockets, and lives until the test ends. A
// local route, unlike an address, does not make the range the machine's own.
const holdNamespaces = `
import socket, subprocess, sys
for step in (["ip", "link", "set", "lo", "up"], ["ip", "route", "add", "local", "203.0.113.0/24", "dev", "lo"],
        *(["mount", "--bind", *pair] for pair in zip(sys.argv[2::2], sys.argv[3::2]))):
    subprocess.run(step, check=True)
dns = socket.socket(type=socket.SOCK_DGRAM)
dns.bind((sys.argv[1], 53))
sockets = [dns] + [socket.create_server((sys.argv[1], port)) for port in (443, 80, 22)]
test = socket.socket(fileno=3)
socket.send_fds(test, [b"x"], [s.fileno() for s in sockets])
test.recv(1)`

// internet is a network namespace that holds nothing but the test's own
// servers, on the usual ports of a public address, and a DNS server for them.
type internet struct {
	r      *rig.Rig
	holder int
	// ca is a file outside the workspace. It vouches for example.com and the
	// names below it, and the user's shim trusts it.
	ca  string
	ssh net.Listener

	mu     sync.Mutex
	looked []string
}

// internetParts are what few tests need.
type internetParts struct {
	// names are vouched for in place of example.com.
	names []string
	// bind has pairs of a folder and where it is shown.
	bind []string
}

// newInternet serves handler over HTTP and HTTPS, with HTTP/2.
func newInternet(r *rig.Rig, handler http.Handler) *internet {
	return newInternetWith(r, handler, internetParts{})
}

func newInternetWith(r *rig.Rig, handler http.Handler, parts internetParts) *internet {
	w := &internet{r: r}
	files := w.hold(parts.bind)
	dns, err := net.FilePacketConn(files[0])
	rig.Must(r.T, err)
	r.T.Cleanup(func() { dns.Close() })
	go w.answerDNS(dns)
	var servers []*httptest.Server
	for _, file := range files[1:] {
		w.ssh, err = net.FileListener(file)
		rig.Must(r.T, err)
		server := &httptest.Server{Listener: w.ssh, EnableHTTP2: true, Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}}
		r.T.Cleanup(func() { server.Listener.Close(); _ = server.Config.Close() })
		servers = append(servers, server)
	}
	if parts.names != nil {
		key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		own := &x509.Certificate{DNSNames: parts.names, NotAfter: time.Now().Add(time.Hour)}
		der, err := x509.CreateCertificate(rand.Reader, own, own, key.Public(), key)
		rig.Must(r.T, err)
		servers[0].TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, NextProtos: []string{"h2", "http/1.1"}}
	}
	servers[0].StartTLS()
	servers[1].Start()
	w.ca = r.Write(r.Base+"/internet.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: servers[0].Certificate().Raw})))
	r.Env = append(r.Env, "SSL_CERT_FILE="+w.ca)
	return w
}

func (w *internet) hold(bind []string) (files []*os.File) {
	r := w.r
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	rig.Must(r.T, err)
	r.T.Cleanup(func() { unix.Close(pair[0]) })
	resolver := r.Write(r.Base+"/resolv.conf", "nameserver "+publicAddress+"\n")
	args := append([]string{"--net", "--mount", "python3", "-c", holdNamespaces, publicAddress, resolver, "/etc/resolv.conf"}, bind...)
	if os.Geteuid() != 0 {
		args = append([]string{"--map-current-user", "--keep-caps"}, args...)
	}
	cmd := r.Command("unshare", args...)
	cmd.SysProcAttr.Credential, cmd.Stderr, cmd.ExtraFiles = nil, os.Stderr, []*os.File{os.NewFile(uintptr(pair[1]), "holder")}
	r.Start(cmd)
	cmd.ExtraFiles[0].Close()
	w.holder = cmd.Process.Pid
	oob := make([]byte, unix.CmsgSpace(4*4))
	_, n, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), oob, unix.MSG_CMSG_CLOEXEC)
	messages, _ := unix.ParseSocketControlMessage(oob[:n])
	if len(messages) != 1 {
		r.T.Fatalf("the namespaces were not made: %v", err)
	}
	fds, _ := unix.ParseUnixRights(&messages[0])
	for _, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		r.T.Cleanup(func() { file.Close() })
		files = append(files, file)
	}
	return files
}

func (w *internet) answerDNS(conn net.PacketConn) {
	for buf := make([]byte, 4096); ; {
		n, from, err := conn.ReadFrom(buf)
		var m dnsmessage.Message
		if err != nil || m.Unpack(buf[:n]) != nil {
			return
		}
		q := m.Questions[0]
		w.mu.Lock()
		w.looked = append(w.looked, q.Name.String())
		w.mu.Unlock()
		if m.Response, m.RecursionAvailable, m.Additionals = true, true, nil; q.Type == dnsmessage.TypeA {
			body := &dnsmessage.AResource{A: [4]byte(net.ParseIP(publicAddress).To4())}
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: body}}
		}
		reply, _ := m.Pack()
		_, _ = conn.WriteTo(reply, from)
	}
}

// lookedUp reports whether the DNS server was asked for a name that holds part.
func (w *internet) lookedUp(part string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.looked, func(name string) bool { return strings.Contains(name, part) })
}

// command is the rig's Command on the test's internet.
func (w *internet) command(argv ...string) *exec.Cmd {
	r := w.r
	enter := []string{"--target", strconv.Itoa(w.holder), "--net", "--mount", "--setuid", strconv.Itoa(r.UID), "--setgid", strconv.Itoa(r.GID)}
	if os.Geteuid() != 0 {
		enter = append(enter[:4], "--user", "--preserve-credentials")
	}
	cmd := r.Command("nsenter", slices.Concat(enter, []string{"env", "--chdir", r.Dir}, argv)...)
	cmd.SysProcAttr.Credential = nil
	return cmd
}

// host is the rig's Host on the test's internet.
func (w *internet) host(script string, args ...string) rig.Result {
	w.r.T.Helper()
	return w.r.Run(w.command(append([]string{"sh", "-c", script, "sh"}, args...)...))
}

// up starts the session there, under a policy with these keys.
func (w *internet) up(keys map[string]any) {
	w.r.T.Helper()
	w.r.SetPolicy(keys)
	w.host("realmctl up").OK()
}

// noProxy starts a script for which the proxy does not exist.
const noProxy = "unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY; "
