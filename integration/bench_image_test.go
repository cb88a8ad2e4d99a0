package integration

import (
	"fmt"
	"testing"

	"realm/integration/internal/rig"
	it "realm/internal/imagetest"
)

// BenchmarkImageRun has this target: at most 1.2 times a run on the host's system.
func BenchmarkImageRun(b *testing.B) {
	// As many names in /etc and /var as an image for development has, and a large /usr.
	entries := it.Glibc(b, "true", "bash")
	for i := range 10_000 {
		entries = append(entries, it.File(fmt.Sprintf("usr/share/%d/%d", i/100, i), ""))
	}
	for i := range 70 {
		entries = append(entries, it.File(fmt.Sprintf("etc/%d.conf", i), ""), it.File(fmt.Sprintf("etc/%d.d/conf", i), ""), it.File(fmt.Sprintf("var/%d/db", i%10), ""))
	}
	registry := it.NewRegistry(b)
	glibc, musl := registry.Push("glibc:1", it.Image(b, nil, layerOf(b, entries...))), registry.Push("musl:1", it.Image(b, nil, layerOf(b, it.Musl(b)...)))
	eachUser(b, func(r *rig.Rig, who string) {
		run := func(name, image string) rig.Contender {
			r.SetPolicy(map[string]any{"image": image})
			argv := []string{"realmctl", "run", "--policy", r.Write(r.Base+"/"+name+".json", r.Read(r.Policy)), "--", "true"}
			r.Ctl(argv[1:]...).OK()
			return r.Spawn(name, argv...)
		}
		rig.Race(b, "true in a new sandbox, by its system, as "+who, 61, run("the host's", ""), run("a glibc image", glibc), run("a musl image", musl))
	})
}
