package shim

import "realm/shim/internal/signing"

// SignsForGit reports whether git in a sandbox has started this program in
// place of gpg or ssh-keygen, given its first argument.
func SignsForGit(first string) bool { return signing.CalledByGit(first) }

// SignForGit plays that part, and returns the exit status.
func SignForGit(args []string) int { return signing.Inside(args) }
