package profile

import (
	"strings"
	"testing"
)

func conforming() (View, Expect) {
	v := View{
		Status: map[string]string{
			"CapInh": "0", "CapPrm": "0", "CapEff": "0", "CapBnd": "0", "CapAmb": "0",
			"NoNewPrivs": "1", "Seccomp": "2", "Seccomp_filters": "3", "Uid": "7 7 7 7", "Gid": "8 8 8 8",
		},
		Namespaces: map[string]string{},
		Mounts:     []MountView{{Target: "/", Options: []string{"ro"}}, {Target: "/w", Options: []string{"rw", "nosuid", "nodev"}}},
	}
	host := View{Status: map[string]string{"Seccomp_filters": "1"}, Namespaces: map[string]string{}}
	for _, ns := range Namespaces() {
		v.Namespaces[ns], host.Namespaces[ns] = "own", "host"
	}
	return v, Expect{Host: host, Private: Namespaces(), Filters: 2, Identity: &Identity{HostUID: 7, HostGID: 8}, Writable: []string{"/w"}}
}

func TestVerifyNamesEachFault(t *testing.T) {
	if err := Verify(conforming()); err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func(*View){
		"CapBnd":            func(v *View) { v.Status["CapBnd"] = "80000000" },
		"CapAmb":            func(v *View) { delete(v.Status, "CapAmb") },
		"no-new-privileges": func(v *View) { v.Status["NoNewPrivs"] = "0" },
		"seccomp":           func(v *View) { v.Status["Seccomp_filters"] = "2" },
		"net namespace":     func(v *View) { v.Namespaces["net"] = "host" },
		"wrong host user":   func(v *View) { v.Status["Uid"] = "7 7 0 7" },
		"no root mount":     func(v *View) { v.Mounts = nil },
		`"/" is writable`:   func(v *View) { v.Mounts[0].Options = v.Mounts[1].Options },
		`"/w2" is writable`: func(v *View) { v.Mounts[1].Target = "/w2" },
		"without nosuid":    func(v *View) { v.Mounts[1].Options = []string{"rw", "nodev"} },
		"follows the host":  func(v *View) { v.Mounts[0].Propagates = true },
	} {
		v, expect := conforming()
		spoil(&v)
		if err := Verify(v, expect); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
