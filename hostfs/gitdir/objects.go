package gitdir

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/objfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// Limits on what a forged object store can cost. Only commits, tags and trees are read.
const (
	maxObjectBytes    = 4 << 20
	maxPackIndexBytes = 256 << 20
	maxPacks          = 256
	// maxDeltas is the longest chain that git makes.
	maxDeltas = 4095
	// maxWork is the bytes that may be inflated or patched for one question.
	maxWork = 256 << 20
)

var errObject = errors.New("no such object within the limits")

// objects reads a store that uses SHA-1.
type objects struct {
	dir   Folder
	packs []pack
	work  int64
}

type pack struct {
	index   *idxfile.MemoryIndex
	file    *os.File
	scanner *packfile.Scanner
}

func openObjects(dir Folder) *objects {
	o := &objects{dir: dir}
	room := int64(maxPackIndexBytes)
	for _, name := range dir.List("objects/pack") {
		stem, ok := strings.CutSuffix("objects/pack/"+name, ".idx")
		if !ok || len(o.packs) == maxPacks {
			continue
		}
		if index := readPackIndex(dir, stem+".idx", &room); index != nil {
			if f, err := dir.Open(stem + ".pack"); err == nil {
				o.packs = append(o.packs, pack{index, f, packfile.NewScanner(f)})
			}
		}
	}
	return o
}

func readPackIndex(dir Folder, name string, room *int64) *idxfile.MemoryIndex {
	f, err := dir.Open(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || info.Size() > *room {
		return nil
	}
	*room -= info.Size()
	// Given a file, the decoder checks the counts in it against its size.
	index := idxfile.NewMemoryIndex()
	if idxfile.NewDecoder(f).Decode(index) != nil {
		return nil
	}
	return index
}

func (o *objects) close() {
	for _, p := range o.packs {
		p.file.Close()
	}
}

// read returns an object, or no kind if it is missing or not what id says.
func (o *objects) read(id ID) (kind string, content []byte) {
	if len(id) != sha1.Size || o.work >= maxWork {
		return "", nil
	}
	t, content, err := o.loose(id)
	for i := 0; err != nil && i < len(o.packs); i++ {
		if offset, missing := o.packs[i].index.FindOffset(plumbing.Hash([]byte(id))); missing == nil {
			t, content, err = o.packed(o.packs[i], offset, maxDeltas)
		}
	}
	if err != nil || hashObject(t.String(), content, len(id)) != id {
		return "", nil
	}
	return t.String(), content
}

func (o *objects) afford(size int64) bool {
	if size < 0 || size > maxObjectBytes {
		return false
	}
	// A step costs something however small its object is.
	o.work += size + 512
	return o.work <= maxWork
}

func (o *objects) loose(id ID) (plumbing.ObjectType, []byte, error) {
	name := hex.EncodeToString([]byte(id))
	f, err := o.dir.Open("objects/" + name[:2] + "/" + name[2:])
	if err != nil {
		return 0, nil, err
	}
	defer f.Close()
	r, err := objfile.NewReader(io.LimitReader(f, maxObjectBytes/16))
	if err != nil {
		return 0, nil, err
	}
	defer r.Close()
	t, size, err := r.Header()
	if err != nil {
		// The search for the header's end may have inflated the whole file.
		o.work = maxWork
	}
	if !o.afford(size) {
		return 0, nil, errObject
	}
	content := make([]byte, size)
	_, err = io.ReadFull(r, content)
	return t, content, err
}

func (o *objects) packed(p pack, offset int64, deltas int) (plumbing.ObjectType, []byte, error) {
	header, err := p.scanner.SeekObjectHeader(offset)
	if err != nil || deltas < 0 || !o.afford(header.Length) {
		return 0, nil, errObject
	}
	var body bytes.Buffer
	if _, _, err := p.scanner.NextObject(&body); err != nil || !header.Type.IsDelta() {
		return header.Type, body.Bytes(), err
	}
	// A delta starts with the sizes of its base and of its result.
	_, n := binary.Uvarint(body.Bytes())
	if size, m := binary.Uvarint(body.Bytes()[max(n, 0):]); n <= 0 || m <= 0 || !o.afford(int64(size)) {
		return 0, nil, errObject
	}
	if offset = header.OffsetReference; header.Type == plumbing.REFDeltaObject {
		if offset, err = p.index.FindOffset(header.Reference); err != nil {
			return 0, nil, err
		}
	}
	t, base, err := o.packed(p, offset, deltas-1)
	if err != nil {
		return 0, nil, err
	}
	content, err := packfile.PatchDelta(base, body.Bytes())
	return t, content, err
}
