package registry

import (
	"context"
	"net/http"
	"net/url"
	"testing"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

func TestTheBaseURLKeepsWhatHandlePathHasStripped(t *testing.T) {
	for _, tc := range []struct{ asked, left, want string }{
		{"/search", "/search", ""},
		{"/", "/", ""},
		{"", "/", ""},
		{"/find/search", "/search", "/find"},
		{"/find/", "/", "/find"},
		{"/find", "/", "/find"},
		{"//find/search", "/search", ""},
		{"/lookup", "/search", ""},
	} {
		ctx := context.WithValue(t.Context(), caddyhttp.OriginalRequestCtxKey, http.Request{URL: &url.URL{Path: tc.asked}})
		if got := strippedPrefix((&http.Request{URL: &url.URL{Path: tc.left}}).WithContext(ctx)); got != tc.want {
			t.Errorf("%q that has become %q: got %q, want %q", tc.asked, tc.left, got, tc.want)
		}
	}
}
