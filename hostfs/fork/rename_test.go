package fork

import (
	"strings"
	"testing"
)

func TestHalfOfARenameBringsTheWhole(t *testing.T) {
	for _, how := range []string{"old", "d/new", "hunk"} {
		t.Run(how, func(t *testing.T) {
			w := newWorld(t, "seq 30 >old; echo 1 >other")
			w.agent("mkdir d; mv old d/new; echo theirs >>d/new; echo 2 >other")
			w.user("sed -i s/^2$/mine/ old")
			r := only(how)
			if how == "hunk" {
				hunks, err := w.open().Hunks(t.Context(), Selection{})
				if w.must(err); len(hunks) != 2 || !strings.Contains(hunks[0].Text, `renamed from "old"`) {
					t.Fatalf("the hunks are %q", hunks)
				}
				r = Request{Hunks: hunks[0].IDs}
			}
			w.accepts(r)
			w.prints("ls; grep '[a-z]' d/new", "d\nother\nmine\ntheirs")
			w.pending("other")
		})
	}
}

func TestFileStaysWhileItsNewNameDoes(t *testing.T) {
	w := newWorld(t, "seq 30 >a; seq 40 70 >b; echo x >gone")
	w.agent("mv a .env.prod; echo more >>.env.prod; mv b taken; rm gone")
	w.user("ln -s elsewhere taken")
	w.accepts(Request{Markers: true})
	w.prints("ls -A", "a\nb\ntaken")
}
