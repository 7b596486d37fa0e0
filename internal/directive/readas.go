package directive

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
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
	if err := Block(d, "read_as", Options{"header": HeaderRules{}.Option(d, header)}); err != nil || HasEnv(fmt.Sprint(*ip, *header)) {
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
	header, err = HeaderRules{}.Expand(written)
	if errs = append(errs, err); header["Host"] != nil {
		errs = append(errs, errors.New("the header Host is always the site's; remove the line"))
	}
	if err = errors.Join(errs...); err != nil {
		err = fmt.Errorf("read_as: %w", err)
	}
	return addr.Unmap(), header, err
}
