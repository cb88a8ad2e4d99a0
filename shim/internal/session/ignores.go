package session

import (
	"maps"
	"strings"

	"realm/sandbox"
	"realm/shim/internal/gituser"
	"realm/spec"
)

// Git has one ignore file besides a checkout's own, and it must name what is
// hidden. So the user's patterns are copied into that file.
const (
	excludesFile = spec.OwnDir + "/git-excludes"
	// These are for a repository whose own config names another ignore file.
	ownExcludesFile   = spec.OwnDir + "/git-excludes.repository"
	ownExcludesConfig = spec.OwnDir + "/gitconfig.repository"
)

// configureIgnores has git inside ignore the hidden files. If the repository's config
// names an ignore file of its own, that would replace Realm's. Only git's variables
// outrank that config, so they are used then.
func (p *Paths) configureIgnores(config *sandbox.Config) {
	user := GuardOf[*Keys](p.session).current().user
	if config.Files[excludesFile], p.ignored = user.Ignore, user.Ignore; user.UnsafeIgnoreFile == "" || config.Hosted != nil {
		return
	}
	pattern := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(p.session.gitDir(&config.Policy))
	config.Files[ownExcludesConfig] = "[core]\n\texcludesFile = " + gituser.Quote(ownExcludesFile) + "\n"
	maps.Copy(config.Env, map[string]string{"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "includeIf.gitdir:" + pattern + ".path", "GIT_CONFIG_VALUE_0": ownExcludesConfig})
}

// masked is a container as the guard sees it. The guard's lock protects its fields.
type masked struct {
	*sandbox.Sandbox
	paths *Paths
	// hidden is the guard's patterns, and files what the container has.
	hidden string
	files  map[string]string
}

func (m *masked) Apply(masks []spec.Mask, excludes *string) error {
	if excludes != nil {
		m.hidden = *excludes
	}
	user := GuardOf[*Keys](m.paths.session).current().user
	files := map[string]string{excludesFile: user.Ignore + m.hidden}
	if user.UnsafeIgnoreFile != "" {
		files[ownExcludesFile] = string(m.paths.AsCommandsRead(user.UnsafeIgnoreFile)) + "\n" + m.hidden
	}
	if maps.Equal(files, m.files) {
		return m.Mask(masks)
	}
	if err := m.Update(masks, files); err != nil {
		return err
	}
	m.files = files
	return nil
}
