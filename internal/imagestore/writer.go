package imagestore

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"realm/internal/dirlock"
	"realm/spec"
)

// Writer is the one process that may change a store.
type Writer struct {
	Store
	lock *os.File
}

// Write takes the store's lock, and clears away what a killed writer left. It
// calls waiting first if another has the lock. The state folder must exist.
func (s Store) Write(waiting func()) (*Writer, error) {
	for _, folder := range []string{"pins", "roots", "blobs"} {
		if err := os.MkdirAll(s.join(folder), 0o700); err != nil {
			return nil, unusable(err)
		}
	}
	held, err := dirlock.Take(string(s), waiting)
	if err != nil {
		return nil, unusable(err)
	}
	w := &Writer{s, held}
	if err := errors.Join(os.RemoveAll(w.Scratch()), os.Mkdir(w.Scratch(), 0o700)); err != nil {
		held.Close()
		return nil, unusable(err)
	}
	return w, nil
}

// Close removes the scratch folder and lets the lock go.
func (w *Writer) Close() {
	// If this fails, the next Write clears the folder.
	_ = os.RemoveAll(w.Scratch())
	w.lock.Close()
}

// Scratch is a folder, at first empty, on the store's file system.
func (w *Writer) Scratch() string { return w.join("scratch") }

// Blob is the place of a download, given its sum in hex.
func (w *Writer) Blob(sum string) string { return w.join("blobs", sum) }

// Add moves root, a folder in Scratch, into the store as the image of this ID.
func (w *Writer) Add(id, root string, d Description) error {
	whole := w.join("scratch", id)
	if err := os.Mkdir(whole, 0o700); err != nil {
		return unusable(err)
	}
	if err := errors.Join(os.Rename(root, filepath.Join(whole, "root")), writeJSON(filepath.Join(whole, "image.json"), d)); err != nil {
		return unusable(err)
	}
	// Nothing checks the files again, so a loss of power must not leave them empty.
	if err := unix.Syncfs(int(w.lock.Fd())); err != nil {
		return unusable(err)
	}
	// Discard a damaged copy of this image, if there is one. Add is called only when the ID has
	// no readable description.
	if err := w.discard(id); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unusable(err)
	}
	return unusable(os.Rename(whole, w.join("roots", id)))
}

func (w *Writer) discard(id string) error {
	return os.Rename(w.join("roots", id), w.join("scratch", id+".old"))
}

// Pin records a pull, for each known spelling of its name.
func (w *Writer) Pin(pin Pin) error {
	for _, other := range append(w.Pins(), pin) {
		if other.FullName != pin.FullName {
			continue
		}
		pin.Name = other.Name
		unfinished := w.join("scratch", "pin")
		if err := writeJSON(unfinished, pin); err != nil {
			return unusable(err)
		}
		if err := os.Rename(unfinished, w.pinPath(pin.Name)); err != nil {
			return unusable(err)
		}
	}
	return nil
}

// Pruned is what Prune did, or would do.
type Pruned struct {
	Removed []Listed `json:"removed"`
	// Live are the images that were kept only because a session runs on them.
	Live []Listed `json:"live"`
	// Bytes counts the downloads too.
	Bytes int64 `json:"bytes"`
}

// Prune removes every image that has no name in keep and no session, and the downloads that no
// remaining image was made from.
func (w *Writer) Prune(keep []string, dryRun bool) (Pruned, error) {
	p, listed := Pruned{Removed: []Listed{}, Live: []Listed{}}, w.List()
	var needed []string
	var errs []error
	for _, id := range w.names("roots") {
		names := slices.DeleteFunc(slices.Clone(listed), func(l Listed) bool { return l.ID != id })
		d, _ := w.Describe(id)
		if slices.ContainsFunc(names, func(l Listed) bool { return l.Name != "" && slices.Contains(keep, l.Name) }) {
			needed = append(needed, d.Blobs...)
			continue
		}
		switch err := w.remove(id, names, dryRun); {
		case err == nil:
			p.Removed, p.Bytes = append(p.Removed, names...), p.Bytes+d.Bytes
		case errors.Is(err, unix.EWOULDBLOCK):
			p.Live, needed = append(p.Live, names...), append(needed, d.Blobs...)
		default:
			errs = append(errs, err)
		}
	}
	for _, sum := range w.names("blobs") {
		if info, err := os.Stat(w.Blob(sum)); err == nil && !slices.Contains(needed, sum) {
			if p.Bytes += info.Size(); !dryRun {
				errs = append(errs, os.Remove(w.Blob(sum)))
			}
		}
	}
	return p, unusable(errors.Join(errs...))
}

// remove fails with EWOULDBLOCK if a session has the image.
func (w *Writer) remove(id string, names []Listed, dryRun bool) error {
	held, err := seize(w.descriptionPath(id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer held.Close()
	if dryRun {
		return nil
	}
	for _, l := range names {
		if err := os.Remove(w.pinPath(l.Name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return w.discard(id)
}

func writeJSON(path string, value any) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(f).Encode(value), f.Sync(), f.Close())
}

// unusable returns nil for nil.
func unusable(err error) error {
	if err == nil {
		return nil
	}
	return spec.Errorf(spec.StateUnusable, "cannot write the store of images: %w", err).
		WithHint("check free space and permissions in the state folder; `realmctl image prune` frees some")
}
