package spec

import (
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxImageBytes bounds the name of an image, which may be a path.
const maxImageBytes = 4096

// HostDir is where a session on an image has those of an agent's files that
// cannot be at their host paths.
const HostDir = "/.host"

// ImageStatus names the image that a session runs on.
type ImageStatus struct {
	// Name is as the policy spells it.
	Name string `json:"name"`
	// Digest is empty while the session has not found the image in the store.
	Digest string `json:"digest,omitempty"`
}

// OnHostSystem reports whether commands see the host's own programs and libraries.
func (p *Policy) OnHostSystem() bool { return p.Rootfs == "" && p.Image == "" }

// ImagePath returns the path in the name of an OCI layout or a saved archive,
// with the :TAG that may follow it. It is false for a reference to a registry.
func ImagePath(image string) (path string, ok bool) {
	for _, prefix := range []string{"oci:", "oci-archive:", "docker-archive:"} {
		if path, ok = strings.CutPrefix(image, prefix); ok {
			return path, true
		}
	}
	return image, strings.HasPrefix(image, "/") || strings.HasPrefix(image, ".") || strings.HasPrefix(image, "~")
}

// CheckImage refuses what cannot name an image. The syntax of a reference is
// checked when it is pulled.
func CheckImage(image string) error {
	if len(image) > maxImageBytes || !utf8.ValidString(image) || strings.ContainsFunc(image, unicode.IsControl) {
		return invalid("image", "must be one line of at most 4096 bytes")
	}
	if path, local := ImagePath(image); local && !filepath.IsAbs(path) {
		return invalid("image", "must name a layout or an archive by its absolute path (~ and $HOME are not expanded)")
	}
	return nil
}

func (p *Policy) checkImage() error {
	if p.Image != "" && p.Rootfs != "" {
		return invalid("image", `cannot be set together with rootfs; set one of them to ""`)
	}
	return CheckImage(p.Image)
}
