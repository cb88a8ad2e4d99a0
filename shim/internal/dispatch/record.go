package dispatch

import (
	"fmt"

	"github.com/sirupsen/logrus"

	"realm/internal/redact"
	"realm/shim/tool"
	"realm/spec"
)

// admit records that c passed every check and is about to act. With durable
// set, the record is on disk first. An error stops the call.
func (d *Dispatcher) admit(c *Call, durable bool) error {
	if c.Warning != "" {
		c.Detail["warning"] = c.Warning
	}
	err := d.record(c, tool.PhaseAdmission, nil, durable)
	c.admitted = err == nil
	return err
}

// conclude records how c ended, and returns the error to report.
func (d *Dispatcher) conclude(c *Call, err error) error {
	switch code := spec.CodeOf(err); {
	case code == spec.Internal:
		logrus.WithError(err).WithField("tool", c.Tool).Error("call failed")
	case code == spec.AuditWriteFailed && !c.admitted:
		return err
	}
	if !c.admitted {
		if auditErr := d.record(c, tool.PhaseAdmission, err, false); auditErr != nil {
			return auditErr
		}
	}
	var kinds []string
	for _, n := range c.Notices {
		kinds = append(kinds, n.Kind)
	}
	if kinds != nil {
		c.Detail["notices"] = kinds
	}
	if auditErr := d.record(c, tool.PhaseResult, err, false); auditErr != nil {
		outcome := "the call took effect"
		if err != nil {
			outcome = "the call ended with " + string(spec.CodeOf(err))
		}
		failure := spec.Errorf(spec.AuditWriteFailed, "%s, but its result was not recorded: %s", outcome, spec.Classify(auditErr, spec.Internal).Reason)
		failure.Retryable = false
		return failure
	}
	return err
}

// record writes one of c's lines, with the Detail gathered since the last.
func (d *Dispatcher) record(c *Call, phase string, err error, durable bool) error {
	line := tool.AuditLine{
		Phase: phase, CallID: c.ID, Detail: c.Detail, Outcome: tool.OutcomeOK,
		Tool: redact.Text(fmt.Sprintf("%.64s", c.Tool)), Client: fmt.Sprintf("%.32s", c.Surface),
	}
	if err != nil {
		e := spec.Classify(err, spec.Internal)
		line.Outcome, line.Code, line.Reason = tool.OutcomeRefused, e.Code, redact.Text(e.Reason)
		if c.admitted {
			line.Outcome = tool.OutcomeFailed
		}
	}
	c.Detail = map[string]any{}
	return d.session.Log.Append(line, durable)
}
