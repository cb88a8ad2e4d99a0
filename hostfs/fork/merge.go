package fork

import (
	"errors"

	"realm/hostfs/lines"
)

const (
	conflictInLines = "both changed the same lines"
	// conflictInTheWay is with files that the fork has not touched, so no side can be taken.
	conflictInTheWay = "you have a file where the fork has a folder, or a folder where it has a file"
)

// merge makes of ours what the fork made of base. With conflictInLines the result
// has markers; with any other conflict it is ours.
func (f *Fork) merge(base, ours, theirs file) (result file, conflict string, err error) {
	switch {
	case ours.same(theirs.version), base.same(theirs.version):
		return ours, "", nil
	case base.same(ours.version):
		return theirs, "", nil
	case ours.kind() == theirs.kind():
	case base.alike(ours.version):
		return theirs, "", nil
	case base.alike(theirs.version):
		return ours, "", nil
	case !ours.exists():
		return ours, "you deleted it, and the fork changed it", nil
	case !theirs.exists():
		return ours, "you changed it, and the fork deleted it", nil
	default:
		return ours, "both changed it, to different kinds of file", nil
	}
	if base.kind() != ours.kind() {
		base = file{}
	}
	switch {
	case ours.sameContent(theirs.version), base.sameContent(theirs.version):
		result = ours
	case base.sameContent(ours.version):
		result = theirs
	case ours.isLink():
		return ours, "both changed where the link leads", nil
	default:
		if result, conflict, err = f.mergeText(base, ours, theirs); conflict != "" && conflict != conflictInLines || err != nil {
			return ours, conflict, err
		}
	}
	// Each permission that the fork changed is the fork's.
	changed := base.Mode ^ theirs.Mode
	if !base.exists() {
		changed = theirs.Mode & 0o111
	}
	result.Mode = ours.Mode&^changed | theirs.Mode&changed
	return result, conflict, nil
}

func (f *Fork) mergeText(base, ours, theirs file) (result file, conflict string, err error) {
	var texts [3]string
	for i, x := range []file{ours, theirs, base} {
		data, ok, failed := f.read(x)
		switch err = errors.Join(err, failed); {
		case x.Size > maxTextBytes:
			return ours, "both changed it, and it is too large to merge", err
		case !ok:
			return ours, "both changed it, and no copy of its start is kept", err
		case lines.Binary(data):
			return ours, "both changed it, and it is binary", err
		}
		texts[i] = string(data)
	}
	merged, clean := lines.MergeAsGit(texts[2], texts[0], texts[1], "workspace", "fork "+f.name)
	if !clean {
		conflict = conflictInLines
	}
	return ours.holding([]byte(merged)), conflict, nil
}
