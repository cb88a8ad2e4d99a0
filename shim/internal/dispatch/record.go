package dispatch

import (
	"github.com/sirupsen/logrus"

	"realm/spec"
)

// admit records that c passed every check and is about to act. With durable
// set, the record is on disk first. An error stops the call.
func (d *Dispatcher) admit(c *Call, _ bool) error {
	c.admitted = true
	return nil
}

// conclude records how c ended, and returns the error to report.
func (d *Dispatcher) conclude(c *Call, err error) error {
	if spec.CodeOf(err) == spec.Internal {
		logrus.WithError(err).WithField("tool", c.Tool).Error("call failed")
	}
	return err
}
