package routes

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

func TestADialDoesNotShareVariablesWithLaterHandlers(t *testing.T) {
	var dialContext context.Context
	errNoDial := errors.New("the test does not dial")
	transport := httpTransport{&reverseproxy.HTTPTransport{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			dialContext = ctx
			return nil, errNoDial
		},
	}}}
	ctx := context.WithValue(t.Context(), caddyhttp.VarsCtxKey, map[string]any{"name": "before"})
	request := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1/", nil)
	if _, err := transport.RoundTrip(request); !errors.Is(err, errNoDial) { //nolint:bodyclose // there is no response
		t.Fatalf("got %v", err)
	}
	caddyhttp.SetVar(ctx, "name", "after")
	if got := caddyhttp.GetVar(dialContext, "name"); got != "before" {
		t.Errorf("the dial sees %v", got)
	}
}
