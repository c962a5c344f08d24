package cli_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/callfold/callfold/internal/cli"
	"github.com/callfold/callfold/internal/formats"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func runSend(ctx context.Context, in io.Reader, args ...string) (status int, stdout, stderr string) {
	var out, log bytes.Buffer
	status = cli.Run(ctx, append([]string{"send"}, args...), &cli.Terminal{In: in, Out: &out, Err: &log})
	return status, out.String(), log.String()
}

func TestSend(t *testing.T) {
	env := servertest.Start(t)
	t.Setenv("CALLFOLD_ADDR", env.Server.Addr())
	t.Setenv("CALLFOLD_API_KEY", env.Key)
	t.Setenv("CALLFOLD_PLATFORM_KEY", env.PlatformKey)
	sendText := func(t *testing.T, text string, args ...string) string {
		t.Helper()
		status, out, log := runSend(t.Context(), strings.NewReader(text), append(args, "-")...)
		if status != 0 || log != "" {
			t.Fatalf("exit status %d: %s", status, log)
		}
		return out
	}

	t.Run("a file as Windows saves it", func(t *testing.T) {
		const text = "\ufeff" + `{"call_id":"ID","disposition":"z"}` + "\r\n\r\n \r\n" + `{"call_id":"ID","disposition":"हाँ"}` + "\r\n" + `{"call_id":"ID","disposition":"a"}`
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(strings.ReplaceAll(text, "ID", "utf16"))
		if err != nil {
			t.Fatal(err)
		}
		for id, text := range map[string]string{"utf8": strings.ReplaceAll(text, "ID", "utf8"), "utf16": utf16} {
			if out := sendText(t, text); out != "sent 3 reports\n" || env.Get(id).Disposition != "a" {
				t.Errorf("%s: %s%v", id, out, env.Get(id))
			}
		}
	})

	t.Run("bad lines are named and the rest sent", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "reports.jsonl")
		lines := []string{
			`{"call_id":"first","status":"BUSY"}`, `{"call_id":`, ``, `{"call_id":"c","cost":"free"}`, strings.Repeat("x", 17<<20),
			`{"status":"BUSY"}`, `{"call_id":"c","tenant":"other"}`, `{"call_id":"a\u0000"}`, "{\"call_id\":\"last\",\"status\":\"BUSY\",\"summary\":\"\xff\"}",
		}
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
		status, out, log := runSend(t.Context(), nil, "--wait", path)
		named := regexp.MustCompile(`(?m)^line \d+: \w+`).FindAllString(log, -1)
		slices.Sort(named)
		want := []string{"line 2: call_id", "line 4: cost", "line 5: is", "line 6: call_id", "line 7: tenant", "line 8: call_id"}
		if status != 1 || out != "sent 2 reports\n" || !slices.Equal(named, want) {
			t.Errorf("exit status %d: %s%s", status, out, log)
		}
		if last := env.Get("last"); env.Get("first").GetRevision() != 1 || last.GetRevision() != 1 || last.Summary != "\ufffd" {
			t.Errorf("got %v", last)
		}
	})

	t.Run("a file of another layout is told so", func(t *testing.T) {
		for text, cure := range map[string]string{"[\n{}\n]": "jq -c", "\n{\n\"call_id\": \"c\"\n}": "jq -c", "{}\r{}\r": "LF or CRLF"} {
			if status, _, log := runSend(t.Context(), strings.NewReader(text), "-"); status != 1 || !strings.Contains(log, cure) {
				t.Errorf("%q: exit status %d: %s", text, status, log)
			}
		}
	})

	t.Run("wait writes every chunk of calls, once, after the last line", func(t *testing.T) {
		var text strings.Builder
		text.WriteString(`{"call_id":"w0","attempt":2,"status":"TRANSCRIBING"}` + "\n")
		for i := range 10_001 {
			// Queued calls fill a chunk without the cost of being written.
			fmt.Fprintf(&text, `{"call_id":"queued%d","status":"QUEUED"}`+"\n", i)
		}
		text.WriteString(`{"call_id":"w1","status":"TRANSCRIBING"}` + "\n")
		sendText(t, text.String(), "--wait", "--tenant", "acme")
		for _, id := range []string{"w0", "w1"} {
			call, err := env.Calls.GetCall(env.As(env.PlatformKey), &pb.GetCallRequest{Tenant: "acme", CallId: id})
			if err != nil || call.GetRevision() != 1 {
				t.Errorf("got %v, %v", call, err)
			}
		}
	})

	t.Run("a provider", func(t *testing.T) {
		sendText(t, "CallSid=CA1&CallStatus=busy\n", "--format", "twilio")
		if call := env.Get("CA1"); call.Status != pb.Status_BUSY {
			t.Errorf("got %v", call)
		}
		_, help, _ := runSend(t.Context(), nil, "--help")
		for _, name := range formats.Names() {
			if !strings.Contains(help, name) {
				t.Errorf("the help lacks %s", name)
			}
		}
	})

	t.Run("a live pipe", func(t *testing.T) {
		in, pipe := io.Pipe()
		defer pipe.Close()
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		status := make(chan int, 1)
		go func() { s, _, _ := runSend(ctx, in, "-"); in.Close(); status <- s }()
		fmt.Fprintln(pipe, `{"call_id":"piped","status":"RINGING"}`)
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
			if _, err := env.Calls.GetCall(env.As(env.Key), &pb.GetCallRequest{CallId: "piped"}); err == nil {
				break
			} else if time.Now().After(deadline) {
				t.Fatal(err)
			}
		}
		if interrupt(); <-status != 1 {
			t.Error("an interrupted send succeeded")
		}
	})

	t.Run("a wrong setting is told with its cure", func(t *testing.T) {
		closed, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		closed.Close()
		quiet, pipe := io.Pipe()
		defer pipe.Close()
		check := func(cure string, args ...string) {
			t.Helper()
			if status, _, log := runSend(t.Context(), quiet, append(args, "-")...); status != 1 || !strings.Contains(log, cure) {
				t.Errorf("%v: exit status %d: %s", args, status, log)
			}
		}
		check("callfold dev", "--addr", closed.Addr().String())
		check("use one of reports, bolna", "--format", "csv")
		check("Asia/Kolkata", "--tz", "India")
		t.Setenv("CALLFOLD_API_KEY", "wrong")
		check("callfold keys create")
	})
}

func TestSendGoesPastATenantAtItsLimit(t *testing.T) {
	env := servertest.Start(t, func(c *server.Config) { c.Resilience.TenantLiveCalls = 1 })
	t.Setenv("CALLFOLD_ADDR", env.Server.Addr())
	t.Setenv("CALLFOLD_API_KEY", env.PlatformKey)
	env.FillLiveCalls()
	const other = `{"tenant":"other","call_id":"%d","status":"BUSY"}` + "\n"
	text := fmt.Sprintf(other+`{"call_id":"bad"}`+"\n"+`{"tenant":"default","call_id":"held"}`+"\n", 0)
	for i := range 1500 { // more than one batch
		text += fmt.Sprintf(other, i)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	logged := make(chan string, 1)
	go func() { _, _, log := runSend(ctx, strings.NewReader(text), "-"); logged <- log }()
	testenv.Eventually(t, "the last line", func() bool {
		_, err := env.Calls.GetCall(env.As(env.PlatformKey), &pb.GetCallRequest{Tenant: "other", CallId: "1499"})
		return err == nil
	})
	interrupt()
	// The interrupt may come before any answer has been read, but the held line never counts as sent.
	log := <-logged
	if safe := regexp.MustCompile(`lines up to (\d+)`).FindStringSubmatch(log); safe != nil && safe[1] != "1" && safe[1] != "2" {
		t.Errorf("got %s", log)
	}
}
