// Package unusedimage notices a session that is not on the image that its user
// would expect. It reads the user's policy, and decides nothing.
package unusedimage

import (
	"bytes"
	"context"

	"realm/internal/hint"
	"realm/shim/client"
	"realm/spec"
)

// Possible is false where Check would find nothing, whatever the session.
func Possible(target client.Target) bool { return policyWithImage(target) != nil }

// policyWithImage returns the policy's text if that may name an image. Most name none, and are not parsed.
func policyWithImage(target client.Target) []byte {
	if data, _ := spec.ReadPolicy(target.Policy); bytes.Contains(data, []byte(`"image"`)) {
		return data
	}
	return nil
}

// Check says what is amiss and what to do about it, or nothing.
func Check(ctx context.Context, c *client.Client) (message, remedy string) {
	target := c.Target()
	data := policyWithImage(target)
	if data == nil {
		return "", ""
	}
	file, err := spec.CheckPolicy(target.Policy, data)
	if err != nil {
		return "", ""
	}
	image, live := file.For(target.Workspace).Image, c.Opened().Image
	if live != nil && (image == "" || image == live.Name) {
		return "", ""
	}
	if image != "" {
		// With an unchanged policy, this is an engine's container, which has its own image.
		if status, _ := c.Status(ctx); status.PolicyChanged {
			return "the live session does not run on the policy's image, " + image, "run `realmctl down`, and the next session does"
		}
		return "", ""
	}
	var above string
	for path, policy := range file.Workspaces {
		if path = spec.Resolve(path); path == target.Workspace {
			return "", ""
		} else if policy.Image != "" && spec.Within(target.Workspace, path) {
			above = max(above, path)
		}
	}
	if above != "" {
		return "this folder is a workspace of its own, and does not run on the image of " + above, "pass --workspace " + hint.Path(above) + ", or give this one an entry in the policy"
	}
	return "", ""
}
