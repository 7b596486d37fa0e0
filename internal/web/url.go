package web

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/caddyard/caddy-ard/internal/hostname"
)

// SameOrigin reports whether two URLs have the same scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

// ParseURL parses an http or https URL, and normalises its host.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New(text + " is not an http or https URL")
	}
	if name, port, ok := hostname.Split(u.Host); ok && port == 0 {
		u.Host = name
	} else if ok {
		u.Host = fmt.Sprint(name, ":", port)
	}
	return u, nil
}

// DisplayURL formats a URL for a message: without its password, and cut to 300 characters.
func DisplayURL(u *url.URL) string { return fmt.Sprintf("%.300s", u.Redacted()) }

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
