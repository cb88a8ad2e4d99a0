package sandbox

import (
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"realm/sandbox/egress"
	"realm/sandbox/internal/layout"
	"realm/sandbox/internal/mounter"
	"realm/sandbox/internal/truststore"
	"realm/spec"
	"realm/spec/profile"
)

// What Trust writes: the session's CA alone, with the system's roots, and with the JVM's.
const (
	rootFile   = spec.OwnDir + "/ca.pem"
	bundleFile = spec.OwnDir + "/ca-bundle.pem"
	javaFile   = spec.OwnDir + "/cacerts"
)

// maxStoreBytes is ten times a distribution's bundle.
const maxStoreBytes = 4 << 20

// bundlePaths are where Debian, Fedora, SUSE, Arch and Alpine keep their roots.
var bundlePaths = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// TrustFiles returns the Config.Files that Trust fills in.
func TrustFiles() map[string]string {
	return map[string]string{rootFile: "", bundleFile: "", javaFile: ""}
}

// NetworkEnvironment returns the variables that commands need under grants.
// Those for runtimes that bring roots of their own are set only where Trust is
// needed, since one of them slows every start of Node.
func NetworkEnvironment(granted egress.Grants) map[string]string {
	env := egress.Environment(profile.Hostname, granted.Secrets)
	if !granted.Terminates() {
		return env
	}
	env["NODE_EXTRA_CA_CERTS"], env["DENO_CERT"] = rootFile, rootFile
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE",
		"CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS", "NIX_SSL_CERT_FILE",
	} {
		env[name] = bundleFile
	}
	return env
}

// Trust makes programs in the container trust root, beside what they trust
// already. It covers the system's stores, so it also reaches the children of a
// running command, whose variables cannot be changed, and the JVM, which
// announces every variable that it obeys.
func (s *Sandbox) Trust(root *x509.Certificate) (err error) {
	batch := mounter.Batch{Files: map[string]string{}, Binds: map[string]string{}}
	gather := func(paths []string, parse func([]byte) truststore.Roots, own string) truststore.Roots {
		roots := truststore.Roots{root.Raw}
		for _, path := range paths {
			if resolved, err := s.resolve(path); err == nil && batch.Binds[resolved] == "" {
				if found := parse(s.readSystemFile(resolved)); len(found) > 0 {
					roots, batch.Binds[resolved] = append(roots, found...), own
				}
			}
		}
		return roots
	}
	batch.Files[rootFile] = truststore.Roots{root.Raw}.PEM()
	batch.Files[bundleFile] = gather(bundlePaths, truststore.FromPEM, bundleFile).PEM()
	if batch.Files[javaFile], err = gather(s.javaStores(), truststore.FromJava, javaFile).JKS(); err != nil {
		return err
	}
	if h := s.config.Hosted; h != nil {
		if err := h.Furnish(batch.Files); err != nil {
			return err
		}
		batch.Files = nil
	}
	return s.mount(batch)
}

// javaStores lists where the system's JVMs keep their roots, and those that
// JAVA_HOME and PATH lead to.
func (s *Sandbox) javaStores() (paths []string) {
	var homes []string
	for _, parent := range []string{"/usr/lib/jvm", "/usr/lib64/jvm", "/opt/java"} {
		if resolved, err := s.resolve(parent); err == nil {
			entries, _ := os.ReadDir(s.rootPath() + resolved)
			for _, entry := range entries {
				homes = append(homes, filepath.Join(parent, entry.Name()))
			}
		}
	}
	for _, variable := range s.environ() {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case "JAVA_HOME":
			homes = append(homes, value)
		case "PATH":
			for _, dir := range filepath.SplitList(value) {
				if java, err := s.resolve(dir + "/java"); err == nil {
					homes = append(homes, filepath.Dir(filepath.Dir(java)))
				}
			}
		}
	}
	for _, home := range slices.Compact(homes) {
		paths = append(paths, home+"/lib/security/cacerts", home+"/jre/lib/security/cacerts")
	}
	return paths
}

func (s *Sandbox) rootPath() string { return fmt.Sprintf("/proc/%d/root", s.pid) }

// resolve follows links as they lead inside. A command may change them
// meanwhile, so whoever opens the result follows none.
func (s *Sandbox) resolve(unsafePath string) (string, error) {
	resolved, err := securejoin.SecureJoin(s.rootPath(), unsafePath)
	return strings.TrimPrefix(resolved, s.rootPath()), err
}

// readSystemFile returns nothing unless anyone may read the file and no command
// can change it: the shim may have rights that commands lack.
func (s *Sandbox) readSystemFile(unsafePath string) []byte {
	root, err := unix.Open(s.rootPath(), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(root)
	fd, err := unix.Openat2(root, unsafePath, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	var fs unix.Statfs_t
	if unix.Fstat(fd, &st) != nil || unix.Fstatfs(fd, &fs) != nil || spec.Within(unsafePath, spec.OwnDir) && !spec.Within(unsafePath, layout.ImageDir) ||
		st.Mode&unix.S_IFMT != unix.S_IFREG || st.Mode&unix.S_IROTH == 0 || st.Size > maxStoreBytes || fs.Flags&unix.ST_RDONLY == 0 {
		return nil
	}
	f, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", fd))
	if err != nil {
		return nil
	}
	defer f.Close()
	content, _ := io.ReadAll(io.LimitReader(f, maxStoreBytes))
	return content
}
