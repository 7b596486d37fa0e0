package routes

import (
	"net/http"
	"net/netip"
)

// OutsiderAddress is the address that an AnonymousClient's requests come from. It is only
// a label, and is never dialled.
//
// It lies in AS112's range (RFC 7535), which IANA lists as globally reachable and which no
// client has. An address for documentation would not do, because some libraries, such as
// Python's ipaddress, count those as private.
var OutsiderAddress = netip.AddrFrom4([4]byte{192, 31, 196, 1})

var outsiderAddrPort = netip.AddrPortFrom(OutsiderAddress, 49152).String()

// Forwarded is the value of that header (RFC 7239) in an AnonymousClient's requests.
var Forwarded = "for=" + OutsiderAddress.String()

// addressHeaders are the usual headers in which a CDN or a proxy gives its client's address.
var addressHeaders = []string{
	"X-Forwarded-For", "X-Real-Ip", "X-Client-Ip", "True-Client-Ip", "Cf-Connecting-Ip", "Fastly-Client-Ip", "Fly-Client-Ip",
	"X-Azure-Clientip", "X-Envoy-External-Address",
}

// outsiderHeader returns the headers of a request that has come through a CDN or a tunnel.
// Behind one of those, all connections come from the same place, so rules tell outsiders
// by these headers instead. more names further headers that hold the client's address.
func outsiderHeader(more []string) http.Header {
	header := http.Header{}
	for _, names := range [][]string{addressHeaders, more} {
		for _, name := range names {
			header.Set(name, OutsiderAddress.String())
		}
	}
	header.Set("Forwarded", Forwarded)
	header.Set("Cloudfront-Viewer-Address", outsiderAddrPort)
	header.Set("Cf-Ray", "0000000000000000")
	header.Set("Cdn-Loop", "caddy-ard")
	header.Set("Tailscale-Funnel-Request", "?1")
	return header
}
