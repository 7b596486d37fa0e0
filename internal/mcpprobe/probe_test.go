package mcpprobe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestOnlyAnUnknownEndpointIsAskedInOtherWays(t *testing.T) {
	server := func(*http.Request) *mcp.Server { return mcp.NewServer(&mcp.Implementation{Name: "bikes"}, nil) }
	routes := http.NewServeMux()
	routes.Handle("/events", mcp.NewSSEHandler(server, nil))
	routes.Handle("/sse", mcp.NewStreamableHTTPHandler(server, nil))
	routes.Handle("/mcp/", mcp.NewStreamableHTTPHandler(server, nil))
	routes.Handle("/mcp", http.RedirectHandler("/mcp/", http.StatusMovedPermanently))
	app := httptest.NewServer(routes)
	defer app.Close()
	for _, tc := range []struct {
		path     string
		protocol Protocol
		// found is the path of the server, or empty for a refusal.
		found string
		isSSE bool
	}{
		{"/events", SSE, "/events", true},
		{"/events", Either, "/events", true},
		{"/events", Streamable, "", false},
		{"/sse", Either, "/sse", false},
		{"/mcp", Likely, "/mcp/", false},
		{"/mcp", Streamable, "", false},
	} {
		endpoint := &url.URL{Scheme: "http", Host: app.Listener.Addr().String(), Path: tc.path}
		got, err := Inspect(t.Context(), endpoint, Options{Transport: app.Client().Transport, MayFollow: func(*url.URL) bool { return true }, Protocol: tc.protocol})
		if _, isRefusal := errors.AsType[*StatusError](err); isRefusal != (tc.found == "") || !isRefusal && (err != nil || got.URL.Path != tc.found || got.IsSSE != tc.isSSE) {
			t.Errorf("%+v: got %+v, %v", tc, got, err)
		}
	}
}

func TestTheFixTakesOnlyAHostFromARefusal(t *testing.T) {
	for body, want := range map[string]string{
		"Invalid Host: shop.example":                               "{upstream_hostport}",
		"Access is only allowed at localhost:8931, 127.0.0.1:8931": "localhost:8931",
		"Access is only allowed at {env.HOME}":                     "{upstream_hostport}",
	} {
		refusal := &StatusError{Status: http.StatusForbidden, start: []byte(body)}
		if fix := refusal.HostFix(); !refusal.RefusesHost() || !strings.HasSuffix(fix, "header_up Host "+want) {
			t.Errorf("%s: the fix is %q", body, fix)
		}
	}
}

func TestAServersOwnRequestsCauseFewPosts(t *testing.T) {
	for _, protocol := range []Protocol{Streamable, SSE} {
		var requests atomic.Int64
		app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) > 1 {
				w.WriteHeader(http.StatusAccepted)
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			if protocol == SSE {
				_, _ = fmt.Fprint(w, "event: endpoint\ndata: /messages\n\n")
			}
			for id := range 500 {
				_, _ = fmt.Fprintf(w, `data: {"jsonrpc": "2.0", "id": "p%d", "method": "ping"}`+"\n\n", id)
			}
			_ = http.NewResponseController(w).Flush()
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}))
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		endpoint := &url.URL{Scheme: "http", Host: app.Listener.Addr().String(), Path: "/mcp"}
		_, err := Inspect(ctx, endpoint, Options{Transport: app.Client().Transport, MayFollow: func(*url.URL) bool { return true }, Protocol: protocol})
		cancel()
		app.Close()
		if err == nil || requests.Load() > maxReplies+3 {
			t.Errorf("protocol %d: %d requests, and then %v", protocol, requests.Load(), err)
		}
	}
}
