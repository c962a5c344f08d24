package cli_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/cli"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// startStores runs dev --stores-only, and returns its variables less their prefix.
func startStores(t *testing.T, dir string) (env map[string]string, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan int, 1)
	go func() {
		ended <- cli.Run(ctx, []string{"dev", "--stores-only", "--dir", dir, "--bi-queries", "3"}, &cli.Terminal{Out: io.Discard, Err: t.Output()})
	}()
	stop = sync.OnceFunc(func() { cancel(); <-ended })
	t.Cleanup(stop)
	var text []byte
	testenv.Eventually(t, "dev", func() bool {
		text, _ = os.ReadFile(filepath.Join(dir, "env"))
		return text != nil || len(ended) > 0
	})
	if text == nil {
		t.Fatal("dev ended")
	}
	env = map[string]string{}
	for _, m := range regexp.MustCompile(`CALLFOLD_(\w+)='(.*)'`).FindAllStringSubmatch(string(text), -1) {
		env[m[1]] = m[2]
	}
	return env, stop
}

// askBI sends SQL to a BI URL, as its own login if login is empty, and returns the answer or the error's text.
func askBI(t *testing.T, address, login, sql string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address, strings.NewReader(sql))
	if err != nil {
		t.Fatal(err)
	}
	if user, password, ok := strings.Cut(login, ":"); ok {
		req.URL.User = url.UserPassword(user, password)
	}
	req.Close = true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return strings.TrimSpace(string(body))
}

func TestBIAgainstDev(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	env, stop := startStores(t, dir)
	bi := func(args ...string) string {
		t.Helper()
		var out, log bytes.Buffer
		if cli.Run(t.Context(), append(append([]string{"bi"}, args...), "--postgres-url", env["POSTGRES_URL"]), &cli.Terminal{Out: &out, Err: &log}) != 0 {
			t.Fatalf("bi %v: %s", args, &log)
		}
		return strings.TrimSpace(out.String())
	}
	sees := func(login, sql, want string) {
		t.Helper()
		if got := askBI(t, env["BI_URL"], login, sql); got != want && (want != "AUTHENTICATION_FAILED" || !strings.Contains(got, want)) {
			t.Errorf("%s: got %q, want %q", sql, got, want)
		}
	}
	const tenant, ids = `o'brien\ <&> "co"`, "SELECT call_id FROM calls ORDER BY call_id"
	e := servertest.Start(t, func(c *server.Config) { c.PostgresURL, c.ClickHouseURL = env["POSTGRES_URL"], env["CLICKHOUSE_URL"] })
	e.SendAndWait(&pb.Report{CallId: "ours", Status: pb.Status_BUSY})
	e.SendAndWait(&pb.Report{Tenant: tenant, CallId: "theirs", Status: pb.Status_BUSY})
	sees("", ids, "ours")
	sees("", "SELECT getSetting('max_concurrent_queries_for_user')", "3")

	login := bi("create", "--tenant", tenant, "--name", "reports", "--expires", "30d")
	user, password, _ := strings.Cut(login, ":")
	sees(login, ids, "theirs")
	for _, out := range []string{bi("list"), bi("print", "xml", "--clickhouse-url", env["CLICKHOUSE_URL"]), bi("print", "sql", "--clickhouse-url", env["CLICKHOUSE_URL"])} {
		if !strings.Contains(out, user) || strings.Contains(out, password) || strings.Contains(out, "pending") {
			t.Errorf("want the user, in force and without its password, in:\n%s", out)
		}
	}

	api, admin := pb.NewBIServiceClient(e.Conn), e.As(e.NewKey(servertest.Tenant, auth.Admin, auth.Read))
	create := func(ctx context.Context, req *pb.CreateBILoginRequest) error {
		_, err := api.CreateBILogin(ctx, req)
		return err
	}
	_, revokeErr := api.RevokeBILogin(admin, &pb.RevokeBILoginRequest{User: user})
	for name, c := range map[string]struct {
		err  error
		want codes.Code
	}{
		"no admin":        {create(e.As(e.NewKey(servertest.Tenant, auth.Read)), &pb.CreateBILoginRequest{}), codes.PermissionDenied},
		"no read":         {create(e.As(e.NewKey(servertest.Tenant, auth.Admin)), &pb.CreateBILoginRequest{}), codes.PermissionDenied},
		"no costs":        {create(admin, &pb.CreateBILoginRequest{Costs: true}), codes.PermissionDenied},
		"another tenant":  {create(admin, &pb.CreateBILoginRequest{Tenant: tenant}), codes.PermissionDenied},
		"all tenants":     {create(admin, &pb.CreateBILoginRequest{Platform: true}), codes.PermissionDenied},
		"nobody":          {create(e.As(e.PlatformKey), &pb.CreateBILoginRequest{}), codes.InvalidArgument},
		"expired":         {create(admin, &pb.CreateBILoginRequest{ExpiresAt: timestamppb.New(time.Now().Add(-time.Hour))}), codes.InvalidArgument},
		"another's login": {revokeErr, codes.NotFound},
	} {
		if status.Code(c.err) != c.want {
			t.Errorf("%s: got %v, want %s", name, c.err, c.want)
		}
	}
	brief, err := api.CreateBILogin(admin, &pb.CreateBILoginRequest{ExpiresAt: timestamppb.New(time.Now().Add(3 * time.Second))})
	if err != nil || brief.Login.Pending {
		t.Fatalf("got %v, %v", brief, err)
	}
	if listed, err := api.ListBILogins(admin, new(pb.ListBILoginsRequest)); err != nil || len(listed.Logins) != 2 {
		t.Errorf("want dev's login and the new one, got %v, %v", listed, err)
	}
	testenv.Eventually(t, "a login to expire", func() bool {
		return strings.Contains(askBI(t, env["BI_URL"], brief.Login.User+":"+brief.Password, ids), "AUTHENTICATION_FAILED")
	})
	bi("revoke", user)
	sees(login, ids, "AUTHENTICATION_FAILED")

	e.Stop()
	stop()
	ready := env["BI_URL"]
	env, _ = startStores(t, dir)
	if before, _, _ := strings.Cut(ready, "@"); !strings.HasPrefix(env["BI_URL"], before+"@") {
		t.Errorf("the login changed from %s to %s", ready, env["BI_URL"])
	}
	sees("", ids, "ours")
	sees(login, ids, "AUTHENTICATION_FAILED")
}

func TestBILoginsAreCapped(t *testing.T) {
	t.Parallel()
	postgres := testenv.Postgres(t)
	for n := 1; n <= 21; n++ {
		var log bytes.Buffer
		status := cli.Run(t.Context(), []string{"bi", "create", "--tenant", "acme", "--no-wait", "--postgres-url", postgres}, &cli.Terminal{Out: io.Discard, Err: &log})
		if refused := strings.Contains(log.String(), "at most 20"); refused != (n == 21) || refused != (status != 0) {
			t.Fatalf("login %d: status %d, %s", n, status, &log)
		}
	}
}
