package cli

import "context"

func (d *devSession) addBI(context.Context) error { return nil }
