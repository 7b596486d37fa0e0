package web

import (
	"errors"
	"net/url"
	"strings"
	"testing"
)

func TestFollowRedirects(t *testing.T) {
	for name, tc := range map[string]struct {
		locations map[string]string
		requests  string
		err       error
	}{
		"no redirect":         {nil, "/a/1", nil},
		"a relative location": {map[string]string{"/a/1": "/b/1", "/b/1": "2"}, "/a/1 /b/1 /b/2", nil},
		"an invalid location": {map[string]string{"/a/1": "%"}, "/a/1", ErrInvalidLocation},
		"a loop":              {map[string]string{"/a/1": "2", "/a/2": "1"}, "/a/1 /a/2 /a/1 /a/2 /a/1 /a/2", ErrTooManyRedirects},
	} {
		var requests []string
		err := FollowRedirects(&url.URL{Path: "/a/1"}, func(u *url.URL) string {
			requests = append(requests, u.Path)
			return tc.locations[u.Path]
		})
		if got := strings.Join(requests, " "); got != tc.requests || !errors.Is(err, tc.err) {
			t.Errorf("%s: got %q and %v, want %q and %v", name, got, err, tc.requests, tc.err)
		}
	}
}
