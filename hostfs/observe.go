package hostfs

import "realm/spec/change"

// An Observer hears of a change just before a Place makes it, and done, unless
// it is nil, just after. Paths are relative to the workspace. A file or link
// that is put in place whole, over whatever is there, is a change.Link with no from.
type Observer func(op change.Op, path, from string) (done func(made bool))

// Observe has o hear of what is changed through p and its children. o may be nil.
func (p *Place) Observe(o Observer) { p.observer = o }

func (p *Place) observed(op change.Op, path, from string, do func() error) error {
	if p.observer == nil {
		return do()
	}
	done := p.observer(op, path, from)
	err := do()
	if done != nil {
		done(err == nil)
	}
	return err
}
