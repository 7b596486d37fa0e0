package audit

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/caddyard/caddy-ard/internal/hostname"
)

// Network resolves names and makes connections.
type Network interface {
	Lookup(ctx context.Context, host string) ([]netip.Addr, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

type system struct{}

func (system) Lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	// RFC 6761 section 6.3, which browsers and curl follow and many resolvers do not.
	if strings.HasSuffix(host, ".localhost") {
		host = "localhost"
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func (system) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

var errPrivate = errors.New("it leads to a loopback or private address, which a public site may not send this check to")

// guard keeps a public site from directing requests into the user's network. It
// judges the addresses that it dials, so neither a redirect nor a change in DNS
// gets round it.
type guard struct {
	Network
	// public is set once the way to the manifest has led to a public address.
	public atomic.Bool
	// settled is set once the manifest has been fetched. A private site may link
	// to a public document and still be private.
	settled atomic.Bool
}

func (g *guard) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addrs, err := g.Lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	err = errPrivate
	for i, addr := range addrs {
		private := hostname.IsPrivateAddr(addr)
		if private && g.public.Load() {
			continue
		}
		var conn net.Conn
		if conn, err = g.dialOne(ctx, net.JoinHostPort(addr.Unmap().String(), port), i == len(addrs)-1); err == nil {
			if !private && !g.settled.Load() {
				g.public.Store(true)
			}
			return conn, nil
		}
	}
	return nil, err
}

// dialOne leaves time for the next address, as one of IPv6 and IPv4 is often dead.
func (g *guard) dialOne(ctx context.Context, address string, last bool) (net.Conn, error) {
	limit := fetchTimeout
	if !last {
		limit /= 4
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return g.Dial(ctx, address)
}
