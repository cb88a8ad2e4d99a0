package session

import (
	"cmp"
	"os"

	"github.com/sirupsen/logrus"

	"realm/sandbox"
	"realm/shim/internal/gituser"
)

// gitUserFile is included by the sandbox's /etc/gitconfig.
const gitUserFile = "/etc/gitconfig.user"

// introduce tells a container who the user is to git, and the state folder
// whose home this is. The session works without either.
func (s *Session) introduce(config *sandbox.Config) {
	user, err := gituser.Find(os.Getenv, cmp.Or(config.Policy.GitDir, s.Root+"/.git"))
	if err != nil {
		logrus.WithError(err).Warn("cannot read all of the user's git config")
	}
	config.Files[gitUserFile] = user.Config()
	if err := s.Dir.LabelHome(s.Root); err != nil {
		logrus.WithError(err).Warn("cannot label the private home")
	}
}
