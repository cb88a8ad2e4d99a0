package cluster

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"

	"realm/integration/internal/rig"
)

// Busybox is an image of Debian's static busybox, which sleeps unless told otherwise.
const Busybox = "example.com/busybox:test"

func (c *Cluster) importBasics() {
	root := c.Mkdir(c.scratch + "/busybox")
	c.Host(`set -e; cd "$1"; mkdir bin etc run; mkdir -m 1777 tmp; cp /bin/busybox /usr/bin/catatonit bin
		for applet in $(bin/busybox --list); do [ -e bin/$applet ] || ln -s busybox bin/$applet; done
		echo root:x:0:0::/root:/bin/sh >etc/passwd`, root).OK()
	c.ImportFolder("example.com/pause:test", root, "catatonit", "-P")
	c.ImportFolder(Busybox, root, "catatonit", "--", "sleep", "3600")
}

// ImportFolder gives the node an image of one layer, which is the folder's content.
func (c *Cluster) ImportFolder(name, folder string, command ...string) {
	c.T.Helper()
	dir, err := os.MkdirTemp(c.scratch, "image-")
	rig.Must(c.T, err)
	defer os.RemoveAll(dir)
	c.Host(`tar -cf "$1/layer.tar" -C "$2" .`, dir, folder).OK()
	layer, err := os.Open(dir + "/layer.tar")
	rig.Must(c.T, err)
	defer layer.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, layer)
	rig.Must(c.T, err)
	type object = map[string]any
	for file, content := range map[string]any{
		"manifest.json": []object{{"Config": "config.json", "RepoTags": []string{name}, "Layers": []string{"layer.tar"}}},
		"config.json": object{
			"os": "linux", "architecture": runtime.GOARCH,
			"config": object{"Cmd": command, "Env": []string{"PATH=/usr/local/bin:/usr/bin:/bin"}},
			"rootfs": object{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sum.Sum(nil))}},
		},
	} {
		data, err := json.Marshal(content)
		rig.Must(c.T, err)
		c.Write(dir+"/"+file, string(data))
	}
	c.Host(`cd "$1" && tar -cf image.tar manifest.json config.json layer.tar`, dir).OK()
	c.Import(dir + "/image.tar")
}

// Import gives the node the images of an archive, such as `podman save` writes.
func (c *Cluster) Import(archive string) {
	c.T.Helper()
	c.Node(`ctr --namespace k8s.io images import --local "$1"`, archive).OK()
}
