package cause

import (
	"reflect"
	"testing"
)

func TestAnInstallIsKnownByItsOutputAndNamedByItsCommand(t *testing.T) {
	const lock = "E: Could not open lock file /var/lib/dpkg/lock-frontend - open (2: No such file or directory)"
	for _, c := range []struct {
		command, output string
		want            Clues
	}{
		{"./setup.sh", lock, Clues{Apt: true}},
		{"./setup.sh", "E: Unable to locate package jq\n", Clues{Apt: true, Packages: []string{"jq"}}},
		{"apt-get -y install --quiet jq \\\n g++ '$(id)' && make", lock, Clues{Apt: true, Packages: []string{"jq", "g++"}}},
		{"sudo apt install jq=1.6-2", "sh: 1: sudo: not found", Clues{Apt: true, Sudo: true, Packages: []string{"jq=1.6-2"}, Programs: []string{"sudo"}}},
		{"sudo make install", `sudo: The "no new privileges" flag is set`, Clues{Sudo: true}},
		{"grep 'apt-get install jq' Dockerfile", "", Clues{}},
		{"cat Dockerfile; false", "RUN apt-get install jq && rm -rf /var/lib/apt/lists/*", Clues{}},
	} {
		if got := Read(c.output).In([]string{c.command}); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%q: got %+v", c.command, got)
		}
	}
}
