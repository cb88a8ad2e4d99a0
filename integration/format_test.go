package integration

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
)

// installFixture gives the user what hack/fixture.sh had a release write, moved
// to the rig's own workspace.
func installFixture(r *rig.Rig, name string) {
	archive, err := os.ReadFile("testdata/" + name)
	rig.Must(r.T, err)
	unpack := r.Command("sh", "-ec", `cd; tar -xpz
		old=$(basename "$1"/checkpoints/*)
		for path in "$1"/*/"$old"*; do mv "$path" "$(echo "$path" | sed "s/$old/$2/")"; done
		sed -i "s|/tmp/realm-fixture|$HOME|; s/$old/$2/g" .config/realm/policy.json "$1"/sessions/* "$1"/home/*.workspace
		sed -i "s|\"path\":\"[^\"]*|\"path\":\"$(printf %s "$HOME"/project/.envrc | base64 -w0)|" "$1"/quarantine/*/*/record.json`,
		"sh", r.State, r.Target().Key())
	unpack.Stdin = bytes.NewReader(archive)
	r.Run(unpack).OK()
}

func TestFormat1OpensWhole(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		installFixture(r, "format1.tar.gz")
		r.Ctl("policy", "check").OK()
		r.Ctl("audit", "--json").Prints(r.Read(r.Home + "/audit.json"))
		var then tool.HistoryResult
		rig.Must(t, json.Unmarshal([]byte(r.Read(r.Home+"/history.json")), &then))
		if now := checkpointsOf(r); !reflect.DeepEqual(now, then.Checkpoints) {
			t.Errorf("the history is\n%+v\nand was\n%+v", now, then.Checkpoints)
		}
		r.Ctl("diff", "1", "2").OK().Says("-one\n+two")
		r.Ctl("diff", "--step", "4", "--stat").OK().Says("deleted  large", "deleted  folder/file")

		r.Inside("cat ~/note; echo new >new").Prints("mine")
		r.Host(`ls "$1"/sessions | wc -l`, r.State).Prints("1")
		r.Ctl("undo", "--step", "4").OK()
		r.Host("cat link folder/file new; wc -c <large").Prints("three\nkept\nnew\n300000")
		r.Ctl("down").OK()
		r.Ctl("undo", "--to", "1").Fails().Says("conflict: by-host")
		r.Ctl("undo", "--to", "1", "--force").OK()
		r.Host("ls; cat text").Prints("folder\nlarge\nlink\ntext\none")

		r.Ctl("quarantine", "restore", "4b757262").OK()
		r.Host("cat .envrc").Prints("planted")
		r.Ctl("audit", "verify").OK()
	})
}
