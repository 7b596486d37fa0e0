package web

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// Network resolves names and makes connections.
type Network interface {
	Lookup(ctx context.Context, host string) ([]netip.Addr, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// SystemNetwork is the operating system's network.
type SystemNetwork struct{}

// Lookup implements Network.
func (SystemNetwork) Lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	// Names under .localhost are loopback (RFC 6761 section 6.3). Browsers and curl follow
	// that rule, but many resolvers do not.
	if strings.HasSuffix(host, ".localhost") {
		host = "localhost"
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// Dial implements Network.
func (SystemNetwork) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// ErrNotAllowed means that a Guard allows none of a host's addresses.
var ErrNotAllowed = errors.New("it leads to a loopback or private address, which is not allowed here")

// Guard restricts which IP addresses may be dialled. It resolves the name itself and dials
// the address that it has checked, so neither a redirect nor DNS rebinding can bypass it.
type Guard struct {
	// Network defaults to SystemNetwork.
	Network Network
	// Allow reports whether an address may be dialled. It is required, so that no caller
	// gets an unrestricted guard by accident.
	Allow func(netip.Addr) bool
	// OnConnect, if set, is called with the address of each new connection.
	OnConnect func(netip.Addr)
}

// AnyAddress is a Guard.Allow that allows every address.
func AnyAddress(netip.Addr) bool { return true }

// ListedTransport returns a transport for the URLs that the user or the operator has
// written down. It reaches any address, and uses Proxy. network may be nil.
func ListedTransport(network Network) *http.Transport {
	t := Guard{Network: network, Allow: AnyAddress}.Transport()
	t.Proxy = Proxy()
	return t
}

// Proxy returns a function for http.Transport.Proxy that follows HTTPS_PROXY, HTTP_PROXY and
// NO_PROXY. Loopback is reached directly, by the names under .localhost too.
func Proxy() func(*http.Request) (*url.URL, error) {
	config := httpproxy.FromEnvironment()
	config.NoProxy += ",.localhost"
	proxyFor := config.ProxyFunc()
	return func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) }
}

// Transport returns a transport that dials through the guard. It does not use a proxy,
// because the guard would then see only the proxy's address.
func (g Guard) Transport() *http.Transport {
	if g.Network == nil {
		g.Network = SystemNetwork{}
	}
	return &http.Transport{
		DialContext: g.dial, ForceAttemptHTTP2: true, MaxResponseHeaderBytes: 1 << 20,
		MaxIdleConns: 128, MaxIdleConnsPerHost: 32, IdleConnTimeout: 30 * time.Second, TLSHandshakeTimeout: dialTimeout,
		// By default, HTTP/2 takes in up to 4 MiB of each body that is not being read.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10},
	}
}

const dialTimeout = 10 * time.Second

func (g Guard) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addrs, err := g.Network.Lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	lastErr := ErrNotAllowed
	for i, addr := range addrs {
		addr = addr.Unmap()
		if !g.Allow(addr) {
			continue
		}
		conn, err := g.dialOne(ctx, net.JoinHostPort(addr.String(), port), i == len(addrs)-1)
		if err != nil {
			lastErr = err
			continue
		}
		if g.OnConnect != nil {
			g.OnConnect(addr)
		}
		return conn, nil
	}
	return nil, lastErr
}

// dialOne dials one address. Unless that is the last one, it uses a short timeout to leave
// time for the others, because a host often works over only one of IPv4 and IPv6.
func (g Guard) dialOne(ctx context.Context, address string, last bool) (net.Conn, error) {
	limit := dialTimeout
	if !last {
		limit /= 4
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return g.Network.Dial(ctx, address)
}
