package gateway

import (
	"context"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/callfold/callfold/internal/problem"
)

// apiJSON is the API's JSON: snake_case names, and no unknown fields.
var apiJSON = &runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{UseProtoNames: true}}

func init() { runtime.NewServeMux(runtime.SetQueryParameterParser(new(strictQuery))) } // the option sets a global

func newREST() *runtime.ServeMux {
	return runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, apiJSON),
		runtime.WithUnescapingMode(runtime.UnescapingModeAllExceptReserved), // ids may hold %2F
		runtime.WithOutgoingHeaderMatcher(func(string) (string, bool) { return "", false }),
		runtime.WithDisablePathLengthFallback(),
		runtime.WithForwardResponseOption(func(ctx context.Context, w http.ResponseWriter, m proto.Message) error {
			// A stream has begun, and its client waits for the headers. One that was refused has none.
			if md, _ := runtime.ServerMetadataFromContext(ctx); m == nil && len(md.HeaderMD) > 0 {
				w.Header().Set("Content-Type", "application/json")
				return http.NewResponseController(w).Flush()
			}
			return nil
		}),
		runtime.WithErrorHandler(func(ctx context.Context, mux *runtime.ServeMux, m runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
			for _, detail := range status.Convert(err).Details() {
				if retry, ok := detail.(*errdetails.RetryInfo); ok {
					w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(retry.RetryDelay.AsDuration().Seconds()))))
				}
			}
			runtime.DefaultHTTPErrorHandler(ctx, mux, m, w, r, err)
		}),
	)
}

// writeError answers an HTTP request as REST answers a failed call.
func (g *Gateway) writeError(w http.ResponseWriter, r *http.Request, err error) {
	ctx := runtime.NewServerMetadataContext(r.Context(), runtime.ServerMetadata{})
	runtime.HTTPError(ctx, g.rest, apiJSON, w, r, toStatus(err))
}

// strictQuery refuses a query parameter that names no field. The default parser ignores it, so a
// misspelled filter would give every call.
type strictQuery struct{ runtime.DefaultQueryParser }

func (p *strictQuery) Parse(m proto.Message, values url.Values, filter *utilities.DoubleArray) error {
	for key := range values {
		path, _, _ := strings.Cut(key, "[")
		message := m.ProtoReflect().Descriptor()
		for name := range strings.SplitSeq(path, ".") {
			var field protoreflect.FieldDescriptor
			if message != nil {
				if field = message.Fields().ByTextName(name); field == nil {
					field = message.Fields().ByJSONName(name)
				}
			}
			if field == nil {
				return problem.New(problem.Invalid, "there is no query parameter %.64q", key)
			}
			message = field.Message()
		}
	}
	return p.DefaultQueryParser.Parse(m, values, filter)
}
