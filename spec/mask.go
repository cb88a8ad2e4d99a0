package spec

// MaskKind says how a path is covered inside the container.
type MaskKind string

// The kinds of mask. Each is a mount, so the path also cannot be renamed,
// replaced or removed from inside.
const (
	// MaskHide covers the path with an empty, unreadable file or folder.
	MaskHide MaskKind = "hide"
	// MaskStandIn covers a file with a read-only one that holds Content.
	MaskStandIn MaskKind = "stand-in"
	// MaskReadOnly makes the path and all below it read-only.
	MaskReadOnly MaskKind = "read-only"
	// MaskPin binds a folder on itself, which changes nothing else about it.
	MaskPin MaskKind = "pin"
	// MaskLift removes the mask on the path, with those below it.
	MaskLift MaskKind = "lift"
)

// Mask is one change to the container's view.
type Mask struct {
	// Path is absolute, as seen inside. No link in it is followed; a link as
	// the last segment is itself covered.
	Path string   `json:"path"`
	Kind MaskKind `json:"kind"`
	// Content is for MaskStandIn. A later one changes what the same path shows.
	Content string `json:"content,omitempty"`
}
