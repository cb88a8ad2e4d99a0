package gitdir

// History is what had been committed at one moment.
type History struct {
	own, common Folder
	record      *Ownership
}

// Snapshot notes the refs of the git folder common, and the HEAD of own.
func Snapshot(own, common Folder) *History {
	record, _ := OpenOwnership("")
	_, _ = record.repository("/dev/null", own, common)
	return &History{own, common, record}
}

// Holds reports whether some commit has content in the file at name.
func (h *History) Holds(name string, content []byte) bool {
	return h.record.Versions("/dev/null", h.own, h.common, name).Holds(content)
}

// Index is Staged.
func Index(dir Folder, _ int, want func(name []byte) bool) (map[string]ID, error) {
	return Staged(dir, dir, want)
}
