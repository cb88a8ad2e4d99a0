// Package hint makes the commands that Realm suggests safe to paste: it quotes
// their arguments, and aims them at the session which they are about.
package hint

import "strings"

// sessionVerbs act on one session or its history.
var sessionVerbs = []string{
	"allow", "approve", "audit", "checkpoint", "diff", "down", "exec", "forward", "history", "quarantine",
	"reload", "retry", "revoke", "shell", "status", "undo", "up", "why",
}

// InFork adds --fork to each command in text. Without it, a suggested undo would
// revert a step of the real workspace. It changes no text twice.
func InFork(text, fork string) string {
	if fork == "" {
		return text
	}
	for _, verb := range sessionVerbs {
		text = strings.ReplaceAll(text, "realmctl "+verb, "realmctl --fork "+fork+" "+verb)
	}
	return text
}
