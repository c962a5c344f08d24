package finalizer_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func keyOf(id string) call.Key { return call.Key{Tenant: servertest.Tenant, ID: id, Attempt: 1} }

func (s *site) logOf(id string) string {
	return fmt.Sprintf("%s{%d}:log:%s", s.Server.Config.RedisPrefix, keyOf(id).Shard(), keyOf(id).Append(nil))
}

// awaitAside waits until just these calls are set aside, and checks that each one's reason has its words.
func (s *site) awaitAside(reasons map[string]string) (keys []call.Key) {
	s.t.Helper()
	testenv.Eventually(s.t, "calls to be set aside", func() bool {
		n, err := s.Server.Cache.CountSetAside(s.t.Context())
		return err == nil && int(n) == len(reasons)
	})
	calls, err := s.Server.Cache.SetAside(s.t.Context())
	must(s.t, err)
	for _, a := range calls {
		if want, ok := reasons[a.Key.ID]; !ok || !strings.Contains(a.Reason, want) || time.Since(a.Since) > time.Hour {
			s.t.Errorf("got %+v, want a reason with %q", a, want)
		}
		keys = append(keys, a.Key)
	}
	return keys
}

func TestCallsThatAUsersRulesRefuseAreSetAsideAndRetried(t *testing.T) {
	t.Parallel()
	env := newSite(t, servertest.Start(t))
	env.SendAndWait(ended("skipped-revision"))
	env.exec(`
		ALTER TABLE callfold.calls ADD CONSTRAINT no_spam CHECK (campaign <> 'checked');
		CREATE FUNCTION screen() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			IF NEW.campaign = 'raised' THEN RAISE 'not on my watch'; END IF;
			IF NEW.campaign = 'buggy' THEN PERFORM FROM no_such_table; END IF;
			RETURN CASE WHEN NEW.campaign IN ('skipped', 'skipped-revision') THEN NULL ELSE NEW END;
		END $$;
		CREATE TRIGGER screen BEFORE INSERT OR UPDATE ON callfold.calls FOR EACH ROW EXECUTE FUNCTION screen()`)
	reasons := map[string]string{
		"checked": "no_spam", "raised": "not on my watch", "buggy": "no_such_table", "skipped": "skipped the row", "skipped-revision": "skipped the row",
	}
	var reports []*pb.Report
	for i := range 60 {
		reports = append(reports, ended(fmt.Sprint("good-", i)))
	}
	for id := range reasons {
		reports = append(reports, &pb.Report{CallId: id, Status: pb.Status_COMPLETED, Campaign: id})
	}
	env.Send(reports...)
	_, err := env.Ingest.Flush(env.As(env.Key), &pb.FlushRequest{Calls: []*pb.CallRef{{CallId: "skipped-revision"}}})
	if status.Code(err) != codes.FailedPrecondition || !strings.Contains(err.Error(), "skipped-revision") {
		t.Errorf("a flush of a call that cannot be stored gave %v", err)
	}
	keys := env.awaitAside(reasons)
	testenv.Eventually(t, "the others to be counted", func() bool { return env.counted() == 61 })
	if c := env.Get("raised"); c.Campaign != "raised" {
		t.Errorf("a call that is set aside reads as %v", c)
	}

	env.exec("ALTER TABLE callfold.calls DROP CONSTRAINT no_spam; DROP TRIGGER screen ON callfold.calls")
	must(t, env.Server.Cache.Retry(t.Context(), keys, time.Now()))
	env.awaitAside(nil)
	testenv.Eventually(t, "all to be stored and counted", func() bool { return env.count("campaign = call_id") == 5 && env.counted() == 65 })
}

func TestDamagedRowsAndLogsBlockNoOtherCall(t *testing.T) {
	t.Parallel()
	env := newSite(t, servertest.Start(t))
	ctx := t.Context()
	env.SendAndWait(ended("row"))
	env.exec(`CREATE TABLE saved AS SELECT fold FROM callfold.calls; UPDATE callfold.calls SET fold = '\xffff'`)
	env.Send(&pb.Report{CallId: "log"})
	must(t, env.redis.Append(ctx, env.logOf("log"), "\xff\xff\xff\xff").Err())
	must(t, env.redis.Set(ctx, env.logOf("header"), "cut", 0).Err())
	must(t, env.Server.Cache.Retry(ctx, []call.Key{keyOf("header")}, time.Now()))
	env.Send(&pb.Report{CallId: "row", Status: pb.Status_COMPLETED, Campaign: "late"}, ended("log"), ended("good"))
	must(t, env.Server.Cache.Retry(ctx, []call.Key{keyOf("row")}, time.Now()))
	env.awaitAside(map[string]string{"row": "cannot be read", "log": "damaged", "header": "damaged"})
	env.awaitRows(2)
	if _, err := env.Calls.GetCall(env.As(env.Key), &pb.GetCallRequest{CallId: "row"}); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("reading a damaged row gave %v", err)
	}

	env.exec("UPDATE callfold.calls SET fold = saved.fold FROM saved WHERE call_id = 'row'")
	must(t, env.Server.Cache.Retry(ctx, []call.Key{keyOf("row")}, time.Now()))
	must(t, env.Server.Cache.Discard(ctx, []call.Key{keyOf("log"), keyOf("header")}, time.Now()))
	env.awaitAside(nil)
	testenv.Eventually(t, "nothing to be left", func() bool {
		backlog, err := env.Server.Cache.Backlog(ctx, time.Now().AddDate(1, 0, 0))
		live, _ := env.Server.Cache.CountLive(ctx)
		return err == nil && backlog.Calls == 0 && live == 0 && env.count("campaign = 'late'") == 1
	})
}
