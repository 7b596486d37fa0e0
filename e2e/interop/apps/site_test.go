//go:build outside

package apps

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/cli/audit"
	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/manifest"
)

// host is a public name, because apps and findings treat a local one differently.
const host = "shop.example"

// site is a Caddy with the bare line "ard discover". It is an audit.Network in
// which every name leads to that Caddy.
type site struct {
	*testbed.Caddy
	t *testing.T
}

func newSite(t *testing.T, routes string) site {
	t.Helper()
	return site{testbed.Start(t, discovering(routes)), t}
}

func discovering(routes string) testbed.Config {
	return testbed.Config{Site: "ard discover\n" + routes}
}

func (site) Lookup(context.Context, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

func (s site) Dial(ctx context.Context, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+s.Port)
}

func (s site) origin() string { return "http://" + host + ":" + s.Port }

// visitor returns a client for the site's public URLs. It refuses all others.
func (s site) visitor() *http.Client {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		if address != host+":"+s.Port {
			return nil, fmt.Errorf("%s is not the site", address)
		}
		return s.Dial(ctx, address)
	}}
	s.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// fetch gets one of the site's public URLs.
func (s site) fetch(address string) testbed.Response {
	s.t.Helper()
	path, onSite := strings.CutPrefix(address, s.origin())
	if !onSite {
		s.t.Fatalf("%q is not on the site", address)
	}
	return s.Get(path, "Host: "+host+":"+s.Port)
}

// entry returns the manifest's only entry. want has some of its members as JSON,
// with $ORIGIN for the site's origin.
func (s site) entry(want string) gjson.Result {
	s.t.Helper()
	got := s.fetch(s.origin() + manifest.Path)
	if got.Status != http.StatusOK || got.JSON("entries.#") != "1" {
		s.t.Fatalf("status %d: %s\n%s", got.Status, got.Body, strings.Join(s.Logs(), "\n"))
	}
	entry := gjson.Get(got.Body, "entries.0")
	var members map[string]json.RawMessage
	testbed.Must(s.t, json.Unmarshal([]byte(strings.ReplaceAll(want, "$ORIGIN", s.origin())), &members))
	for path, value := range members {
		if got, want := entry.Get(path).Raw, gjson.GetBytes(value, "@ugly").Raw; got != want {
			s.t.Errorf("%s:\ngot  %s\nwant %s", path, got, want)
		}
	}
	return entry
}

// finding returns one of the findings in the admin API, once the log has it too.
func (s site) finding(code string) gjson.Result {
	s.t.Helper()
	status := s.Admin.Get("/ard/sites/" + host).Body
	finding := gjson.Get(status, fmt.Sprintf("findings.#(code==%q)", code))
	if !finding.Exists() {
		s.t.Fatalf("no %s in %s", code, status)
	}
	testbed.Eventually(s.t, "the log has "+code, func() bool { return len(s.Logs(`"code":"`+code+`"`)) > 0 })
	return finding
}

// warns wants exactly these errors and warnings, in alphabetical order, from the
// admin API and from a check of the public site.
func (s site) warns(want ...string) {
	s.t.Helper()
	s.reports("the admin API", s.Admin.Get("/ard/sites/"+host).Body, want)
	report, err := audit.Site(s.t.Context(), &url.URL{Scheme: "http", Host: host + ":" + s.Port}, audit.Options{Network: s})
	testbed.Must(s.t, err)
	encoded, err := json.Marshal(report)
	testbed.Must(s.t, err)
	s.reports("the check", string(encoded), want)
}

// passesCheck runs the command itself. It can reach the site only by its address.
func (s site) passesCheck(warnings ...string) {
	s.t.Helper()
	out, err := testbed.Command(s.t.Context(), "ard", "check", "--json", s.URL("")).Output()
	if err != nil || gjson.GetBytes(out, "entries").Int() != 1 {
		s.t.Errorf("caddy ard check: %v\n%s", err, out)
	}
	s.reports("caddy ard check", string(out), warnings)
}

func (s site) reports(who, report string, want []string) {
	s.t.Helper()
	var got []string
	for _, code := range gjson.Get(report, `findings.#(severity!="note")#.code`).Array() {
		got = append(got, code.Str)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.t.Errorf("%s has %q, want %q:\n%s", who, got, want, gjson.Get(report, "findings"))
	}
}
