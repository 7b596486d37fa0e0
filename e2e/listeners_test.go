package e2e

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/quic-go/quic-go/http3"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// publicEntries is what discover finds if /swagger.json is refused.
const publicEntries = "mcp a2a skill-repair"

// dialling returns a client that connects to one address.
func dialling(t *testing.T, network, address string) testbed.Client {
	c := testbed.NewClient(t, "80")
	c.Transport = &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	return c
}

// freePortRange returns two free ports, the second of which follows the first.
func freePortRange() (first, last string) {
	for first = testbed.FreePort(); ; first = last {
		last = testbed.FreePort()
		if n, _ := strconv.Atoi(first); strconv.Itoa(n+1) == last {
			return first, last
		}
	}
}

// showsAPIOnlyOn returns routes that refuse /swagger.json on all local addresses but one.
func showsAPIOnlyOn(internal, app string) string {
	return fmt.Sprintf("@outside {\npath /swagger.json\nnot vars {http.request.local} %s\n}\nrespond @outside 403\nreverse_proxy %s\n", internal, app)
}

func TestEachListenerOfAServerHasItsOwnEntries(t *testing.T) {
	sockets, err := os.MkdirTemp("", "ard") //nolint:usetesting // the path of t.TempDir is too long for a socket
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, os.RemoveAll(sockets)) })
	first, last := freePortRange()
	one, next, otherIP := "127.0.0.1:"+first, "127.0.0.1:"+last, "127.0.0.2:"+first
	for name, tc := range map[string]struct {
		network, internal, public string
		listen                    []string
	}{
		"two ports":     {"tcp", one, next, []string{one, next}},
		"two addresses": {"tcp", one, otherIP, []string{one, otherIP}},
		"a port range":  {"tcp", next, one, []string{one + "-" + last}},
		"Unix sockets":  {"unix", sockets + "/in", sockets + "/out", []string{"unix/" + sockets + "/in", "unix/" + sockets + "/out"}},
	} {
		t.Run(name, func(t *testing.T) {
			app := newMock(t, files(documents))
			c := testbed.Start(t, testbed.Config{Site: "ard discover {\norigin https://shop.example\n}\n" + showsAPIOnlyOn(tc.internal, app.addr)})
			listen := ""
			for _, address := range tc.listen {
				listen += "," + strconv.Quote(address)
			}
			expect(t, c.Admin.Do("PATCH", "/config/apps/http/servers/srv0/listen", "["+listen[1:]+"]", "Content-Type: application/json"), 200)
			inside, outside := dialling(t, tc.network, tc.internal), dialling(t, tc.network, tc.public)
			for range 2 {
				equal(t, "inside", inside.Manifest(shop).Names(), discovered)
				equal(t, "outside", outside.Manifest(shop).Names(), publicEntries)
			}
			if _, port, err := net.SplitHostPort(tc.internal); err == nil {
				expect(t, c.Admin.Get("/ard/sites/"+shop+":"+port), 200)
			}
			expect(t, c.Admin.Get("/ard/sites/"+shop), 200)
			equal(t, "scans, to which the admin API adds none", len(app.seen("/server-card")), 2)
			equal(t, "the list of sites", c.Admin.Get("/ard/sites?state=serving").JSON("sites.#.host"), `["shop.example"]`)
		})
	}
}

// onTwoAddresses returns a site on 127.0.0.1, which is public, and on 127.0.0.2, which is internal.
func onTwoAddresses(directive, app string) testbed.Config {
	return testbed.Config{Site: "bind 127.0.0.1 127.0.0.2\n" + directive + showsAPIOnlyOn("127.0.0.2:$PORT", app)}
}

func TestASavedCopyStaysOnItsListener(t *testing.T) {
	app := newMock(t, files(documents))
	cfg := onTwoAddresses("ard discover\n", app.addr)
	c := testbed.Spawn(t, cfg)
	inside := dialling(t, "tcp", "127.0.0.2:"+c.Port)
	equal(t, "inside", inside.Manifest(shop).Names(), discovered)
	app.set(status(502))
	c.Restart(cfg)
	equal(t, "inside, after a restart", inside.Manifest(shop).Names(), discovered)
	expect(t, c.Manifest(shop), 503)

	// A copy that is named after the whole server may have come from either listener.
	name := fmt.Sprintf("%.20x", sha256.Sum256(fmt.Appendf(nil, "app [127.0.0.1:%s 127.0.0.2:%[1]s]\x00%s", c.Port, shop)))
	saved := c.Copies()[0]
	content, err := os.ReadFile(saved)
	testbed.Must(t, err)
	testbed.WriteFile(t, filepath.Dir(filepath.Dir(saved)), name[:2]+"/"+name, string(content))
	c.Restart(cfg)
	expect(t, c.Manifest(shop), 503)
}

func TestATenantsChangeReachesEveryListener(t *testing.T) {
	c := testbed.Spawn(t, onTwoAddresses(hosting("storage", "discover", "refresh 1h"), testbed.App(t, files(documents))))
	inside := dialling(t, "tcp", "127.0.0.2:"+c.Port)
	for _, name := range []string{"old", "new"} {
		c.Admin.Do("PUT", "/ard/tenants/"+shop, document(name))
		equal(t, "inside", inside.Manifest(shop).Names(), name+" "+discovered)
		equal(t, "outside", c.Manifest(shop).Names(), name+" "+publicEntries)
	}
}

func TestHTTP3SharesTheEntriesOfItsTCPListener(t *testing.T) {
	app, internal, public := newMock(t, files(documents)), testbed.FreePort(), testbed.FreePort()
	testbed.Start(t, testbed.Config{Site: "respond 404", Sites: fmt.Sprintf("https://%[1]s:%s, https://%[1]s:%[3]s {\nard discover\n%s}", shop, internal, public, showsAPIOnlyOn("127.0.0.1:"+internal, app.addr))})
	config := &tls.Config{ServerName: shop, InsecureSkipVerify: true} // The CA is Caddy's own, and is not installed.
	overQUIC := &http3.Transport{TLSClientConfig: config}
	defer overQUIC.Close()
	for _, transport := range []http.RoundTripper{overQUIC, &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}} {
		for _, listener := range []struct{ port, want string }{{internal, discovered}, {public, publicEntries}} {
			c := testbed.NewClient(t, listener.port)
			c.Scheme, c.Transport = "https", transport
			testbed.Eventually(t, "the site has a certificate", func() bool {
				_, err := c.Try("GET", "/", "", "Host: other.example")
				return err == nil
			})
			equal(t, "entries", c.Manifest(shop).Names(), listener.want)
		}
	}
	equal(t, "scans", len(app.seen("/server-card")), 2)
}
