package cli

import (
	"context"

	"github.com/callfold/callfold/internal/dashboard"
)

// addDashboard offers a link that signs in. It is written as a comment, since the other hints are commands.
func (d *devSession) addDashboard(context.Context) error {
	link := dashboard.SignInLink(d.server.URL(), d.platformKey, d.shown)
	d.hints = append(d.hints, "# or open the dashboard: "+link)
	return nil
}
