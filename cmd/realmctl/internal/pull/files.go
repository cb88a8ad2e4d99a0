package pull

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"realm/cmd/realmctl/internal/text"
	"realm/cmd/realmctl/internal/unpack"
)

// maxMembers bounds the files of a saved archive. Each layer takes up to four.
const maxMembers = 20_000

// files reads the files of an OCI layout's folder, or of a saved archive. go-containerregistry
// has readers for both, but they check no digest and bound no read.
type files interface {
	open(unsafeName string) (content io.ReadCloser, size int64, err error)
	io.Closer
}

func openFiles(path, scratch string) (files, error) {
	if root, err := os.OpenRoot(path + "/."); err == nil {
		return folder{root}, nil
	}
	f, _, err := regular(os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0))
	if err != nil {
		return nil, err
	}
	if f, err = uncompressed(f, scratch); err != nil {
		return nil, err
	}
	a := &archive{File: f, members: map[string]member{}}
	if err := a.index(); err != nil {
		f.Close()
		return nil, fmt.Errorf("it is not a tar archive that can be read: %w", err)
	}
	return a, nil
}

// regular takes the results of an open, and refuses all but a regular file. The open must use
// O_NONBLOCK, or it would hang on a FIFO.
func regular(f *os.File, err error) (*os.File, int64, error) {
	if err != nil {
		return nil, 0, err
	}
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		return f, info.Size(), nil
	}
	f.Close()
	return nil, 0, fmt.Errorf("%s is not a regular file", f.Name())
}

// uncompressed returns f if it is not compressed. Otherwise it closes f and returns a
// decompressed copy in scratch, since reading an archive's members needs seeking.
func uncompressed(f *os.File, scratch string) (*os.File, error) {
	head := make([]byte, len(zstdMagic))
	if _, _ = f.ReadAt(head, 0); !bytes.HasPrefix(head, gzipMagic) && !bytes.HasPrefix(head, zstdMagic) {
		return f, nil
	}
	defer f.Close()
	content, err := decompress(f)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	plain, err := os.Create(filepath.Join(scratch, "archive"))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	if n, err := io.Copy(plain, io.LimitReader(content, maxBytes+1)); err != nil {
		return nil, err
	} else if n > maxBytes {
		return nil, fmt.Errorf("%w: the archive holds more than the limit of %s", unpack.ErrLimit, text.Bytes(maxBytes))
	}
	return os.Open(plain.Name())
}

// folder reads an OCI layout's files, and follows no link that leads out of it.
type folder struct{ *os.Root }

func (f folder) open(unsafeName string) (io.ReadCloser, int64, error) {
	return regular(f.OpenFile(unsafeName, os.O_RDONLY|syscall.O_NONBLOCK, 0))
}

// archive reads the members of a tar file in place, without extracting them.
type archive struct {
	*os.File
	members map[string]member
}

type member struct {
	offset, size int64
	// link is the member that this one links to. Saved images use links for a layer that occurs twice.
	link string
}

func (a *archive) index() error {
	entries := tar.NewReader(a.File)
	for range maxMembers {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		offset, err := a.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		switch name := path.Join("/", h.Name); {
		case len(name)+len(h.Linkname) > syscall.PathMax:
		case h.Typeflag == tar.TypeReg:
			a.members[name] = member{offset: offset, size: h.Size}
		case h.Typeflag == tar.TypeSymlink:
			a.members[name] = member{link: path.Join(path.Dir(name), h.Linkname)}
		case h.Typeflag == tar.TypeLink:
			a.members[name] = member{link: path.Join("/", h.Linkname)}
		}
	}
	return fmt.Errorf("it has %d files or more, which no saved image has", maxMembers)
}

func (a *archive) open(unsafeName string) (io.ReadCloser, int64, error) {
	m, ok := a.members[path.Join("/", unsafeName)]
	if m.link != "" {
		m, ok = a.members[m.link]
	}
	if !ok || m.link != "" {
		return nil, 0, fmt.Errorf("%.200q: %w", unsafeName, fs.ErrNotExist)
	}
	return io.NopCloser(io.NewSectionReader(a, m.offset, m.size)), m.size, nil
}
