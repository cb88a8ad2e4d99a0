package tools

import "context"

func status(ctx context.Context, a *admitted, _ *struct{}) (any, error) {
	a.Session.Probe(ctx)
	return a.Session.Status(), nil
}

func retry(ctx context.Context, a *admitted, _ *struct{}) (any, error) {
	err := a.Session.Retry(ctx)
	return a.Session.Status(), err
}
