package registry

import (
	"net"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/routes"
)

// A running server cannot show this, since tests listen on loopback alone.
func TestASiteMustListenWhereverTheRegistryDoes(t *testing.T) {
	server := new(caddyhttp.Server)
	listeners := func(binds string) (found []routes.Listener) {
		for bind := range strings.SplitSeq(binds, " ") {
			found = append(found, routes.Listener{Server: server, Bind: bind, Addr: &net.TCPAddr{IP: net.ParseIP(bind)}})
		}
		return found
	}
	for _, c := range []struct {
		registry, site string
		want           bool
	}{
		{"", "", false},
		{"", "0.0.0.0", false},
		{"", "127.0.0.1", true},
		{"", "localhost", true},
		{"", "192.0.2.1", true},
		{"", "/run/site.sock", true},
		{"192.0.2.1", "", false},
		{"192.0.2.1", "192.0.2.1", false},
		{"192.0.2.1", "192.0.2.2", true},
		{"192.0.2.1 192.0.2.2", "192.0.2.1", true},
		{"127.0.0.1 192.0.2.1", "127.0.0.1", true},
		{"127.0.0.1", "192.0.2.1", false},
		{"localhost", "127.0.0.1", false},
		{"127.0.0.1", "/run/site.sock", true},
	} {
		var matches []published.Match
		for _, l := range listeners(c.site) {
			matches = append(matches, published.Match{Listener: l})
		}
		if got := isLessReachable(matches[0], matches, listeners(c.registry)); got != c.want {
			t.Errorf("a site on %q is less reachable than a registry on %q: %t", c.site, c.registry, got)
		}
	}
}

func TestLocalDoesNotReadTheInternalPortOfAServer(t *testing.T) {
	server := new(caddyhttp.Server)
	on := func(bind string, port int) published.Match {
		return published.Match{Listener: routes.Listener{Server: server, Bind: bind, Addr: &net.TCPAddr{IP: net.ParseIP(bind), Port: port}}}
	}
	registry := []routes.Listener{on("", 9090).Listener}
	matches := []published.Match{on("10.0.0.1", 8000), on("", 8080), on("", 9090)}
	if !isLessReachable(matches[0], matches, registry) {
		t.Error("a private address counts as public, because another port is")
	}
	if published.SortByPreference(matches, []int{9090}); matches[0].Addr.Port != 9090 {
		t.Errorf("port %d is chosen, and not the registry's own", matches[0].Addr.Port)
	}
}
