package session

import (
	"context"
	"maps"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/net/netutil"

	"realm/sandbox"
	"realm/sandbox/egress"
	"realm/shim/internal/signing"
	"realm/shim/internal/sshagent"
	"realm/spec"
)

// maxKeyClients is how many connections each socket serves at once. Others wait.
const maxKeyClients = 32

// Keys is the guard that lends the user's ssh agent and signing key to
// commands, and tells git inside who the user is. Its methods but current run
// under the session's building lock.
type Keys struct {
	session *Session
	lent    atomic.Pointer[lentKeys]
	// files is what the container has, and serving ends its sockets by their path.
	files   map[string]string
	serving map[string]func()
}

func (k *Keys) current() lentKeys {
	if lent := k.lent.Load(); lent != nil {
		return *lent
	}
	return lentKeys{}
}

// Configure must come before the network's, which it adds the ssh hosts to.
func (k *Keys) Configure(config *sandbox.Config) error {
	lent, _, err := k.find(k.session.ctx, &config.Policy, keyChange{all: true})
	if err != nil {
		return err
	}
	k.lent.Store(&lent)
	k.files, k.serving = lent.files(config.Hosted != nil), map[string]func(){}
	maps.Copy(config.Files, k.files)
	config.Files["/etc/ssh/ssh_config"] = "Include " + sshConfigFile + "\n"
	config.Policy = *lent.widen(&config.Policy)
	return nil
}

// Install opens the sockets before a command can take their names.
func (k *Keys) Install(_ context.Context, box *sandbox.Sandbox) error {
	lent := k.current()
	if env := lent.env(); len(env) > 0 {
		box.SetEnv(env, k.session.Policy().Env)
	}
	return k.lend(box, lent)
}

// Check passes: a socket that has died lends nothing.
func (*Keys) Check(context.Context) error { return nil }

// Uninstall ends every conversation.
func (k *Keys) Uninstall() {
	for _, stop := range k.serving {
		stop()
	}
	clear(k.serving)
}

// Close has nothing to do.
func (*Keys) Close() error { return nil }

// lend puts keys in force. Each server holds the grants that it began with, so
// a change replaces it, and ends what was under way.
func (k *Keys) lend(box *sandbox.Sandbox, keys lentKeys) error {
	had := k.current()
	if k.lent.Store(&keys); box == nil {
		return nil
	}
	network := GuardOf[*Network](k.session)
	var agent, signer func(context.Context, net.Conn)
	if len(keys.hosts) > 0 {
		agent = (&sshagent.Filter{Hosts: keys.hosts, Record: func(to spec.Endpoint, refusal *spec.Error) error {
			return network.Record(egress.Decision{Via: "sshAgent", To: to, Denial: refusal})
		}}).Serve
	}
	if keys.signer != nil {
		signer = (&signing.Server{Key: *keys.signer, Record: func(refusal *spec.Error) error {
			return network.Record(egress.Decision{Via: "sign", Denial: refusal})
		}}).Serve
	}
	agentErr := k.serve(box, agentSocket, agent, keys.hostsVersion != had.hostsVersion)
	if err := k.serve(box, signing.Socket, signer, keys.signer != had.signer); err != nil {
		return err
	} else if agentErr != nil {
		return agentErr
	}
	files := keys.files(k.session.hosted != nil)
	if maps.Equal(files, k.files) {
		return nil
	}
	k.files = nil
	if err := box.Update(nil, files); err != nil {
		return err
	}
	k.files = files
	return nil
}

// serve makes path lead to answer, or if that is nil, to nothing.
func (k *Keys) serve(box *sandbox.Sandbox, path string, answer func(context.Context, net.Conn), changed bool) error {
	if stop := k.serving[path]; stop != nil && !changed {
		return nil
	} else if stop != nil {
		stop()
		delete(k.serving, path)
	}
	if answer == nil {
		return nil
	}
	listener, err := box.ListenUnix(path)
	if err != nil {
		return spec.Errorf(spec.IOFailed, "cannot listen at %s inside: %w", path, err).WithHint("remove what a command has put there, and try again")
	}
	listener = netutil.LimitListener(listener, maxKeyClients)
	ctx, cancel := context.WithCancel(k.session.ctx)
	var answering sync.WaitGroup
	// Waiting lets a signature that was cut short remove its files.
	k.serving[path] = func() { cancel(); listener.Close(); answering.Wait() }
	answering.Go(func() {
		defer listener.Close()
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			answering.Go(func() { answer(ctx, client) })
		}
	})
	return nil
}
