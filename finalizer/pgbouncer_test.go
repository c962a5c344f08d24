package finalizer_test

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// asOwner gives the database to a role with no other rights, and returns that role's URL.
func asOwner(t *testing.T, superuser string) *url.URL {
	t.Helper()
	u, err := url.Parse(superuser)
	must(t, err)
	conn, err := pgx.Connect(t.Context(), superuser)
	must(t, err)
	defer conn.Close(t.Context())
	name := u.Path[1:]
	_, err = conn.Exec(t.Context(), fmt.Sprintf("CREATE ROLE %[1]s LOGIN PASSWORD '%[1]s'; ALTER DATABASE %[1]s OWNER TO %[1]s", name))
	must(t, err)
	u.User = url.UserPassword(name, name)
	return u
}

// behindPgBouncer pools by transaction, and hands out another server connection each time.
func behindPgBouncer(t *testing.T, u *url.URL) {
	t.Helper()
	program, err := devstack.Program(t.Context(), devstack.Spec{Name: "pgbouncer", Apt: "pgbouncer", Brew: "pgbouncer"}, os.Stderr)
	must(t, err)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	addr := free.Addr().(*net.TCPAddr)
	must(t, free.Close())
	name, config := u.User.Username(), filepath.Join(t.TempDir(), "pgbouncer.ini")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `[databases]
%[1]s = host=127.0.0.1 port=%[2]s user=%[1]s password=%[1]s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %[3]d
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
`, name, u.Port(), addr.Port), 0o600))
	cmd := exec.Command(program, "--quiet", config)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--user", "nobody")
	}
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	u.Host = addr.String()
	testenv.Eventually(t, "PgBouncer", func() bool {
		conn, err := net.Dial("tcp", u.Host)
		return err == nil && conn.Close() == nil
	})
}

func TestPostgresAsAPlainOwnerAndBehindPgBouncer(t *testing.T) {
	t.Parallel()
	at := timestamppb.New(time.Now().Add(-time.Minute).Truncate(time.Second))
	config, err := structpb.NewStruct(map[string]any{"prompt": `say "hi" \ 'there'`})
	must(t, err)
	reports := []*pb.Report{
		{CallId: `a "call", {odd}`, At: at, Status: pb.Status_IN_PROGRESS, AgentConfig: config, From: "+1 555", Turns: []*pb.Turn{{Text: "नमस्ते", LatencyMs: new(0.1)}}},
		{Status: pb.Status_COMPLETED, Cost: "0.000000001", TalkSeconds: new(1.25), Labels: map[string]string{"plan": "gold"}},
		{Numbers: map[string]float64{"score": 1e-7}, Events: []*pb.Event{{Kind: "tool"}}, Costs: map[string]string{"llm": "2"}},
	}
	var want *pb.Call
	for _, mode := range []string{"direct", "exec", "cache_describe"} {
		t.Run(mode, func(t *testing.T) {
			c := servertest.Config(t)
			u := asOwner(t, c.PostgresURL)
			if mode != "direct" {
				behindPgBouncer(t, u)
				u.RawQuery += "&default_query_exec_mode=" + mode
			}
			c.PostgresURL, c.Writes.CheckpointAfter = u.String(), time.Millisecond
			env := newSite(t, servertest.Run(t, c))
			id := reports[0].CallId
			for _, r := range reports {
				r.CallId, r.At = id, at
				env.SendAndWait(r)
				env.awaitRows(1)
			}
			got := env.Get(id)
			if got.UpdatedAt = nil; want == nil {
				want = got
			}
			if !proto.Equal(got, want) || got.GetRevision() != 3 || !proto.Equal(got.AgentConfig, config) {
				t.Errorf("got %v\nwant %v", got, want)
			}
			if env.count("cost = 0.000000001 AND labels ->> 'plan' = 'gold' AND talk_seconds = 1.25") != 1 || env.counted() != 1 {
				t.Error("the call's columns or its count are wrong")
			}
			list, err := env.Calls.ListCalls(env.As(env.Key), new(pb.ListCallsRequest))
			if err != nil || len(list.Calls) != 1 {
				t.Errorf("listing gave %v, %v", list, err)
			}
			_, err = env.Server.Store.EndStalled(t.Context(), time.Hour)
			must(t, err)
			open, err := env.Server.Store.OpenCalls(t.Context(), records.OpenCall{}, 1)
			if err != nil || len(open) != 0 {
				t.Errorf("open calls: %v, %v", open, err)
			}
		})
	}
}
