package cli

import "context"

func (d *devSession) addDemo(context.Context) error { return nil }
