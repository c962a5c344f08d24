package server_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/callfold/callfold/internal/server/servertest"
)

// An answer is a status code, and JSON or the error's message.
type answer struct {
	Code codes.Code
	Text string
}

// A way is gRPC, or one REST route, to one RPC.
type way struct {
	// rpc is such as "CallService.GetCall".
	rpc, name string
	// open sends a request, given as JSON, and returns a function that reads each answer.
	// For a watch it returns once the watch has begun. Ending ctx ends the call.
	open func(ctx context.Context, key, request string) (next func() answer)
	// watch is true if an answer may never come.
	watch bool
}

// everyWay reads the ways from the descriptors, and from the file that REST's routes are generated from.
func everyWay(t *testing.T, e *servertest.Env) (ways []way) {
	var routes struct{ HTTP struct{ Rules []route } }
	if err := yaml.Unmarshal(sure(os.ReadFile("../../proto/routes.yaml"))(t), &routes); err != nil {
		t.Fatal(err)
	}
	protoregistry.GlobalFiles.RangeFilesByPackage("callfold.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for methods, j := file.Services().Get(i).Methods(), 0; j < methods.Len(); j++ {
				m := methods.Get(j)
				w := way{rpc: strings.TrimPrefix(string(m.FullName()), "callfold.v1."), watch: m.IsStreamingServer() && !m.IsStreamingClient()}
				w.name, w.open = w.rpc, overGRPC(t, e, m)
				ways = append(ways, w)
				for _, rule := range routes.HTTP.Rules {
					for _, r := range append(rule.Others, rule) {
						if method, path := r.target(); rule.Selector == string(m.FullName()) {
							w.name, w.open = method+" "+path, overREST(t, e, r)
							ways = append(ways, w)
						}
					}
				}
			}
		}
		return true
	})
	return ways
}

func overGRPC(t *testing.T, e *servertest.Env, m protoreflect.MethodDescriptor) func(context.Context, string, string) func() answer {
	return func(ctx context.Context, key, request string) func() answer {
		req := dynamicpb.NewMessage(m.Input())
		if err := protojson.Unmarshal([]byte(request), req); err != nil {
			t.Fatalf("%s: %v", request, err)
		}
		keyed, end := context.WithCancel(e.As(key))
		context.AfterFunc(ctx, end)
		stream := sure(e.Conn.NewStream(keyed, &grpc.StreamDesc{ServerStreams: true}, "/"+string(m.Parent().FullName())+"/"+string(m.Name())))(t)
		_ = stream.SendMsg(req) // its error comes from RecvMsg, as does that of Header
		_, _ = stream.Header()
		return func() answer {
			res := dynamicpb.NewMessage(m.Output())
			if err := stream.RecvMsg(res); err != nil {
				return answer{status.Code(err), status.Convert(err).Message()}
			}
			return answer{Text: string(sure(protojson.MarshalOptions{UseProtoNames: true}.Marshal(res))(t))}
		}
	}
}

// A route is one rule of proto/routes.yaml.
type route struct {
	Selector, Body string
	Others         []route           `yaml:"additional_bindings"`
	Paths          map[string]string `yaml:",inline"`
}

func (r route) target() (method, path string) {
	for method, path = range r.Paths { // there is one
	}
	return strings.ToUpper(method), path
}

var pathField = regexp.MustCompile(`\{[\w.]+\}`)

func overREST(t *testing.T, e *servertest.Env, r route) func(context.Context, string, string) func() answer {
	return func(ctx context.Context, key, request string) func() answer {
		fields, params := decode[map[string]json.RawMessage](t, request), url.Values{}
		flatten(params, "", decode[any](t, request))
		method, path := r.target()
		path = pathField.ReplaceAllStringFunc(path, func(field string) string {
			name := strings.Trim(field, "{}")
			defer params.Del(name)
			return params.Get(name)
		})
		var body []byte
		switch r.Body {
		case "":
			path += "?" + params.Encode()
		case "*":
			body = []byte(request)
		default:
			body = fields[r.Body]
		}
		req := sure(http.NewRequestWithContext(ctx, method, e.Server.URL()+path, bytes.NewReader(body)))(t)
		req.Header.Set("Authorization", "Bearer "+key)
		res := sure(http.DefaultClient.Do(req))(t) //nolint:bodyclose // when ctx ends
		context.AfterFunc(ctx, func() { res.Body.Close() })
		lines := json.NewDecoder(res.Body)
		return func() answer {
			var line json.RawMessage
			if err := lines.Decode(&line); err != nil {
				return answer{codes.Canceled, err.Error()}
			}
			type failure struct {
				Code    codes.Code
				Message string
			}
			// A stream has its error one level down.
			if res.StatusCode != http.StatusOK {
				f := decode[struct {
					failure
					Error failure
				}](t, string(line))
				return answer{max(f.Code, f.Error.Code), f.Message + f.Error.Message}
			}
			return answer{Text: string(line)}
		}
	}
}

// flatten writes JSON as query parameters. The only maps that the cases hold have the key "currency".
func flatten(params url.Values, name string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if key == "currency" {
				flatten(params, name+"["+key+"]", inner)
			} else {
				flatten(params, strings.TrimPrefix(name+"."+key, "."), inner)
			}
		}
	case []any:
		for _, inner := range value {
			flatten(params, name, inner)
		}
	default:
		params.Add(name, fmt.Sprint(value))
	}
}

// visit asks for a page of the dashboard with a session's key, and follows no redirect.
func visit(t *testing.T, e *servertest.Env, key, pattern, form string) (code int, text string) {
	method, path, _ := strings.Cut(strings.TrimSuffix(pattern, "{$}"), " ")
	req := sure(http.NewRequestWithContext(t.Context(), method, e.Server.URL()+path+"?"+form, strings.NewReader(form)))(t)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Cookie", "callfold_key="+key)
	res, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	return res.StatusCode, res.Header.Get("Location") + string(sure(io.ReadAll(res.Body))(t))
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func sure[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}
