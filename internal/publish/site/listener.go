package site

import (
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/caddyard/caddy-ard/internal/publish/source"
)

// The routes and the app may show documents on an internal listener that they refuse on a
// public one. So if a block reads the app and its server has several listeners, a host has a
// site and a saved copy for each of them. In all other cases, the listener's name is empty.

// PortRange is the ports of one of a server's listen addresses.
type PortRange struct{ First, Last uint }

// listenerOf returns the name of the listener that r came in on. The name leaves out the
// network, so that HTTP/3 shares the sites of its TCP listener.
func (b *Block) listenerOf(r *http.Request) string {
	ranges := b.env.Ports
	if b.apps == nil || len(ranges) == 0 || len(ranges) == 1 && ranges[0].First == ranges[0].Last {
		return ""
	}
	local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if !ok {
		return "unknown"
	}
	address := local.String()
	colon := strings.LastIndexByte(address, ':')
	port, err := strconv.ParseUint(address[colon+1:], 10, 16)
	if _, isUnix := local.(*net.UnixAddr); isUnix || err != nil {
		return address
	}
	onPort := 0
	for _, ports := range ranges {
		if ports.First <= uint(port) && uint(port) <= ports.Last {
			onPort++
		}
	}
	// A listener may accept connections on many IP addresses, which may change with a restart.
	// So the IP address counts only if the port does not identify the listener.
	if onPort == 1 {
		return address[colon:]
	}
	return address
}

// siteKey returns the name of a site in the cache.
func siteKey(host, listener string) string {
	if listener == "" {
		return host
	}
	return host + " " + listener
}

// host returns the name of the host that the site is kept for.
func (s *site) host() string {
	host, _, _ := strings.Cut(s.entry.key, " ")
	return host
}

// appsOn returns the refresher that reads the app through a listener.
func (b *Block) appsOn(listener string) *source.Refresher[struct{}] {
	if listener == "" {
		return b.apps
	}
	r, ok := b.appsByListener.Load(listener)
	if !ok {
		own := b.newAppRefresher()
		own.Store = b.appStore(listener)
		r, _ = b.appsByListener.LoadOrStore(listener, own)
	}
	return r.(*source.Refresher[struct{}])
}
