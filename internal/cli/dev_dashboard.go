package cli

import "context"

func (d *devSession) addDashboard(context.Context) error { return nil }
