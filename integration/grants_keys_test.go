package integration

import (
	"fmt"

	"realm/integration/internal/rig"
)

// withAccount gives the user's ssh a passwd entry whose home is the scratch
// one. It takes ~ from there, and refuses to run with none.
func withAccount(r *rig.Rig, name string) {
	r.Env = append(r.Env, "LD_PRELOAD=libnss_wrapper.so",
		"NSS_WRAPPER_PASSWD="+r.Write(r.Base+"/passwd", fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", name, r.UID, r.GID, r.Home)),
		"NSS_WRAPPER_GROUP="+r.Write(r.Base+"/group", fmt.Sprintf("%s:x:%d:\n", name, r.GID)))
}

// withSSHAgent leaves the user an agent that holds a new key, and of that key
// only ~/.ssh/key.pub.
func withSSHAgent(r *rig.Rig) (publicKey string) {
	r.T.Helper()
	_, err := r.Start(r.Command("ssh-agent", "-D", "-a", r.Base+"/agent")).ReadString('\n')
	rig.Must(r.T, err)
	r.Env = append(r.Env, "SSH_AUTH_SOCK="+r.Base+"/agent")
	return r.Host(`set -e; mkdir -p ~/.ssh; cd ~/.ssh; ssh-keygen -qt ed25519 -N '' -C me@laptop -f key; ssh-add -q key; rm key; cat key.pub`).OK().Text()
}
