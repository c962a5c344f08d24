package inspect

import (
	"context"
	"strings"
)

const asClickHouseAdmin = "Run this in ClickHouse as an administrator, or add it to the user's grants in users.xml."

func (d *Doctor) examineClickHouse(ctx context.Context, r *Report) (err error) {
	if r.Version, err = d.ClickHouse.Version(ctx); err != nil {
		return err
	}
	if r.requireVersion("", 25, 3); r.Findings != nil {
		return nil // it may lack what the other checks ask
	}
	grants, err := d.ClickHouse.MissingGrants(ctx)
	if err != nil {
		return err
	}
	if grants != nil {
		r.add(Problem, "privileges", "", "callfold's user lacks privileges that it needs. Views are checked once it has them.", asClickHouseAdmin, grants...)
	} else if err := d.checkViews(ctx, r); err != nil {
		return err
	}
	return d.checkLogins(ctx, r)
}

func (d *Doctor) checkViews(ctx context.Context, r *Report) error {
	views, err := d.ClickHouse.Views(ctx)
	if err != nil {
		return err
	}
	for _, v := range views.Stalled() {
		subject, args := v.Name, shellWord(v.Name)
		if v.Tenant != "" {
			subject, args = v.Name+" of "+v.Tenant, args+" --tenant="+shellWord(v.Tenant)
		}
		if v.Cause == "" {
			r.add(Problem, "view", subject, "Its refreshes were stopped, so its figures are getting old.", "Start it again.", "callfold views apply "+args)
			continue
		}
		r.add(Problem, "view", subject, "Its last refresh failed, so its figures are getting old: "+v.Cause,
			"Remove the cause and refresh it. If it ran out of memory or time, serve with a larger --refresh-memory-mib or --refresh-time.",
			"callfold views refresh "+args)
	}
	return nil
}

// shellWord keeps a name one word of a command that someone will paste.
func shellWord(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func (d *Doctor) checkLogins(ctx context.Context, r *Report) error {
	readers, grant, err := d.ClickHouse.LooseReaders(ctx)
	if grant != "" {
		r.add(Warning, "bi-login", "", "BI logins could not be checked, since callfold's user may not list users.", asClickHouseAdmin, strings.Split(grant, "\n")...)
	}
	for _, reader := range readers {
		found := "One query of this login can slow or stop everyone else's."
		if reader.Unset != nil {
			found += " It has no " + strings.Join(reader.Unset, ", ") + "."
		}
		if reader.Liftable != nil {
			found += " It can lift its own " + strings.Join(reader.Liftable, ", ") + "."
		}
		advice := "Run this in ClickHouse as an administrator."
		if reader.InXML {
			advice = "Put this in its profile in users.xml, in place of what that has for these settings."
		}
		r.add(Problem, "bi-login", reader.Name, found, advice, strings.Split(reader.Fix, "\n")...)
	}
	return err
}
