package directive

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyard/caddy-ard/internal/web"
)

// ReadAs parses the option "read_as [<IP>] { header <name> <value> }". Values with {env.*} are
// left to ExpandReadAs, because the adapter may run with different environment variables.
func ReadAs(d *caddyfile.Dispenser, ip *string, header *http.Header) error {
	start := d.Token()
	args := d.RemainingArgs()
	if len(args) > 1 {
		return Errorf(d, "read_as takes at most one address; write read_as [<IP>], and put each header <name> <value> in its block")
	}
	*ip = strings.Join(args, "")
	if err := Block(d, "read_as", Options{"header": Header(d, header)}); err != nil || HasEnv(fmt.Sprint(*ip, *header)) {
		return err
	}
	_, _, err := ExpandReadAs(*ip, *header)
	return At(start, err)
}

// ExpandReadAs resolves and checks the values of read_as. Its errors repeat no header's value.
func ExpandReadAs(ip string, written http.Header) (addr netip.Addr, header http.Header, err error) {
	if ip == "" && len(written) == 0 {
		return addr, nil, errors.New("read_as names no client; give it an IP address, a block with a header, or both")
	}
	var errs []error
	if ip != "" {
		text, err := Expand(ip)
		if addr, _ = netip.ParseAddr(text); err == nil && !addr.IsValid() {
			err = fmt.Errorf("%q is not an IP address; write one that your rules let in, such as 10.0.0.1", ip)
		}
		errs = append(errs, err)
	}
	header = http.Header{}
	for name, values := range written {
		for _, value := range values {
			value, err := Expand(value)
			switch value = strings.TrimSpace(value); {
			case err != nil:
			case value == "", HasHost(value):
				err = fmt.Errorf("header %q is empty or holds {host}; write its value out, or use {env.*}", name)
			case strings.EqualFold(name, "Host"):
				err = errors.New("the header Host is always the site's; remove the line")
			default:
				err = web.CheckHeader(name, value)
			}
			header.Add(name, value)
			errs = append(errs, err)
		}
	}
	if err = errors.Join(errs...); err != nil {
		err = fmt.Errorf("read_as: %w", err)
	}
	return addr.Unmap(), header, err
}
