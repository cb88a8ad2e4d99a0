package journal

import (
	"slices"
	"testing"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/store"
)

func FuzzDecode(f *testing.F) {
	file := Version{Kind: File, Attributes: hostfs.Attributes{Mode: 0o644, UID: 1000}, Stamp: Stamp{7, 3, 1e18}, Hash: store.Sum([]byte("one"))}
	changes := []Change{
		{Path: "a\xff\n", From: "b", Order: 9, Old: Version{Kind: File, Lost: OverCap}, New: file},
		{Path: ".git/HEAD", New: RefVersion("ref: refs/heads/main"), Flags: OfRef},
	}
	if again, err := Decode(Encode(changes)); err != nil || !slices.Equal(again, changes) {
		f.Fatalf("got %+v, %v", again, err)
	}
	f.Add(Encode(changes))
	f.Fuzz(func(t *testing.T, data []byte) {
		decoded, err := Decode(data)
		if again, _ := Decode(Encode(decoded)); err == nil && !slices.Equal(again, decoded) {
			t.Errorf("%+v came back as %+v", decoded, again)
		}
	})
}
