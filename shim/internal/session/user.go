package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/sirupsen/logrus"

	"realm/shim/internal/gituser"
	"realm/shim/internal/signing"
	"realm/shim/internal/sshagent"
	"realm/spec"
)

const (
	sshConfigFile  = spec.OwnDir + "/ssh_config"
	knownHostsFile = spec.OwnDir + "/known_hosts"
	agentSocket    = "/run/realm-ssh-agent.sock"
)

// lentKeys is what was found of the user's set-up for one policy. It is never changed.
type lentKeys struct {
	// keyEnv is from the terminals where the user granted.
	keyEnv map[string]string
	user   gituser.Settings
	// hosts are those of git that ssh can reach. hostsVersion counts their lookups.
	git          []spec.GitGrant
	hosts        []sshagent.Host
	hostsVersion int
	// signer is nil unless signing is granted.
	signer *signing.Key
}

// keyChange says what to look up afresh, besides what is newly granted. The
// rest stays as the user saw it when they granted it.
type keyChange struct {
	git       []spec.GitGrant
	sign, all bool
	env       map[string]string
	// strict refuses a key that cannot sign. Otherwise each commit says so.
	strict bool
}

func (s *Session) gitDir(policy *spec.Policy) string {
	return cmp.Or(policy.GitDir, s.Origin+"/.git")
}

// find asks the user's git and ssh for what policy grants, and changes nothing.
func (k *Keys) find(ctx context.Context, policy *spec.Policy, change keyChange) (keys lentKeys, notices []spec.Notice, err error) {
	s, keys := k.session, k.current()
	env := map[string]string{}
	maps.Copy(env, keys.keyEnv)
	maps.Copy(env, change.env)
	user := s.Outside(policy)
	user.Env, keys.keyEnv = env, env
	if change.all || change.sign || policy.Sign != (keys.signer != nil) {
		if keys.user, err = gituser.Find(user.Getenv, gituser.Place{Workspace: s.Origin, GitDir: s.gitDir(s.originPolicy(policy)), Trusts: user.Trusts}); err != nil {
			logrus.WithError(err).Warn("cannot read all of the user's git config")
		}
		if keys.signer = nil; policy.Sign {
			keys.signer = new(signing.NewKey(keys.user, user, string(s.Dir)))
		}
	} else if keys.signer != nil && !keys.signer.Distrusts(user.Writable) {
		keys.signer = new(keys.signer.RunBy(user))
	}
	if change.strict && change.sign {
		if err := keys.signer.Check(ctx); err != nil {
			return keys, nil, err
		}
	}
	if !change.all && len(change.git) == 0 && reflect.DeepEqual(keys.git, policy.Git) {
		return keys, nil, nil
	}
	keys.git, keys.hosts, keys.hostsVersion = policy.Git, nil, keys.hostsVersion+1
	for _, g := range policy.Git {
		host, err := sshagent.Lookup(ctx, user, g)
		if err == nil {
			keys.hosts = append(keys.hosts, host)
		}
		asked := slices.ContainsFunc(change.git, func(named spec.GitGrant) bool { return named.String() == g.String() })
		if asked && len(g.Push) == 0 {
			notices = append(notices, sshNotice(host, err)...)
		}
	}
	return keys, notices, nil
}

func sshNotice(host sshagent.Host, err error) []spec.Notice {
	notice := spec.Notice{Kind: "ssh"}
	switch {
	case err != nil:
		notice.Message, notice.Hint = err.Error(), "if you use ssh for it, connect once outside the sandbox, then allow it again"
	case host.Agent == "":
		notice.Message, notice.Hint = "there is no ssh agent", "if you use ssh for it, start one, add your key with ssh-add, then allow it again"
	default:
		return nil
	}
	notice.Message = fmt.Sprintf("%s is granted over HTTPS only: %s", host.Grant, notice.Message)
	return []spec.Notice{notice}
}

func (keys lentKeys) entries() (list []spec.EgressEntry) {
	for _, h := range keys.hosts {
		list = append(list, h.Entry())
	}
	return list
}

// widen returns policy with a way to each ssh host.
func (keys lentKeys) widen(policy *spec.Policy) *spec.Policy {
	return policy.With(policy.Granted().Plus(spec.Grants{EgressAllow: keys.entries()}))
}

// env is for programs that pass over the system's ssh_config.
func (keys lentKeys) env() map[string]string {
	if len(keys.hosts) == 0 {
		return map[string]string{}
	}
	return map[string]string{"SSH_AUTH_SOCK": agentSocket}
}

// files are in every container, so that a grant reaches commands that are already running.
func (keys lentKeys) files(hosted bool) map[string]string {
	files := maps.Clone(keys.user.Files)
	files[gituser.ConfigFile] += signing.GitConfig(keys.signer)
	files[sshConfigFile], files[knownHostsFile] = sshagent.Files(keys.hosts, agentSocket, knownHostsFile)
	// An engine's container has the image's /etc/ssh.
	if hosted && len(keys.hosts) > 0 {
		files[gituser.ConfigFile] += "[core]\n\tsshCommand = ssh -F " + sshConfigFile + "\n"
	}
	return files
}
