package dispatch

import "context"

func (d *Dispatcher) status(ctx context.Context, c *Call, _ *struct{}) (any, error) {
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	d.session.Probe(ctx)
	return d.session.Status(), nil
}

func (d *Dispatcher) retry(ctx context.Context, c *Call, _ *struct{}) (any, error) {
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	err := d.session.Retry(ctx)
	return d.session.Status(), err
}
