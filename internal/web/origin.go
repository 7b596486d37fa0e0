package web

import (
	"strconv"

	"github.com/caddyard/caddy-ard/internal/hostname"
)

// Origin is a scheme, a normalised host name and a port. The port is zero if it is the
// scheme's default.
type Origin struct {
	Host  string
	Port  uint16
	HTTPS bool
}

// NewOrigin normalises a Host header. It reports false if that is neither a DNS
// name nor an IP address.
func NewOrigin(https bool, hostport string) (Origin, bool) {
	host, port, ok := hostname.Split(hostport)
	if https && port == 443 || !https && port == 80 {
		port = 0
	}
	return Origin{Host: host, Port: port, HTTPS: https}, ok
}

func (o Origin) String() string {
	scheme, port := "http://", ""
	if o.HTTPS {
		scheme = "https://"
	}
	if o.Port != 0 {
		port = ":" + strconv.Itoa(int(o.Port))
	}
	return scheme + o.Host + port
}
