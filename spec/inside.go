package spec

// Home is where the private home appears inside a container.
const Home = "/home/sandbox"

// StandardPath returns the folders that every PATH inside ends with.
func StandardPath() []string {
	return []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
}
