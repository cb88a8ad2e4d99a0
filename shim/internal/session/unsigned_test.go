package session

import "testing"

func TestAddsCommit(t *testing.T) {
	for message, want := range map[string]bool{
		"commit (initial): one": true, "commit (amend): one": true, "cherry-pick: one": true, "pull --rebase (pick): one": true,
		"merge side: Merge made by the 'ort' strategy.": true,

		"merge side: Fast-forward": false, "checkout: moving from commit to main": false, "reset: moving to HEAD": false, "rebase (start): checkout main": false,
	} {
		if addsCommit("0 1 A <a@example.com> 1 +0000\t"+message+"\n") != want {
			t.Errorf("%q: want %v", message, want)
		}
	}
}
