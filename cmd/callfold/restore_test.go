package main

import (
	"strings"
	"testing"

	"github.com/callfold/callfold/internal/call/calltest"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
)

func TestBackupAndRestoreAsTheManualSays(t *testing.T) {
	t.Parallel()
	old := servertest.Start(t)
	old.SendAndWait(calltest.Report("c", 0, calltest.EveryField), calltest.Report("d", 0, `"status":"BUSY"`))
	fresh := servertest.Config(t)
	_, section, _ := strings.Cut(examples(t, "docs/operations.md", "sh"), "pg_dump")
	backup, restore, _ := strings.Cut("pg_dump"+section, "\n")

	u := newUser(t)
	for _, program := range []string{"pg_dump", "pg_restore"} {
		u.link(testenv.PostgresProgram(t, program), program)
	}
	u.run("CALLFOLD_POSTGRES_URL='" + old.Server.Config.PostgresURL + "'; " + backup)
	u.run("export CALLFOLD_POSTGRES_URL='" + fresh.PostgresURL + "' CALLFOLD_CLICKHOUSE_URL='" + fresh.ClickHouseURL + "'\n" + restore)

	// The old key works, and a restored call can still be revised.
	restored := servertest.Run(t, fresh)
	restored.SendAndWait(calltest.Report("c", 9, `"talk_seconds":120`))
	as := "CALLFOLD_ADDR=" + restored.Server.Addr() + " CALLFOLD_API_KEY=" + old.Key
	u.expect(as+" callfold calls get c --json", "Be brief.", `"revision":2`)
	u.expect(as+" callfold query calls talk_minutes --json", `"calls":2`, `"talk_minutes":2}`)
}
