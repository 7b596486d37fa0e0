package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed/canned"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	card      = `{"name":"example.shop/search","version":"1","description":"Searches."}`
	goodEntry = `{"identifier":"urn:air:shop.example:search","displayName":"Search","type":"application/mcp-server-card+json",` +
		`"url":"http://shop.example/card","representativeQueries":["find a red bike","which locks are in stock"]}`
	webPage = `<!doctype html><html><head><link rel="ard" href="/.well-known/ard.json"></head></html>`
)

// routes holds a mock site's handlers by path. A nil one is a 404.
type routes map[string]http.HandlerFunc

func reply(status int, body string, headers ...string) http.HandlerFunc {
	return canned.Reply(status, body, append([]string{"Content-Type: application/json", "Access-Control-Allow-Origin: *"}, headers...)...)
}

func html200(body string, headers ...string) http.HandlerFunc {
	return reply(200, body, append(headers, "Content-Type: text/html")...)
}

func redirect(to string, headers ...string) http.HandlerFunc {
	return reply(301, "", append(headers, "Location: "+to)...)
}

// listing returns a manifest of the good entry, with pairs of replacements made.
func listing(replacements ...string) string {
	return `{"entries":[` + strings.NewReplacer(replacements...).Replace(goodEntry) + `]}`
}

func listed(replacements ...string) routes {
	return routes{manifest.Path: reply(200, listing(replacements...))}
}

// fakeNetwork sends every connection to one mock on loopback, whatever address
// the check believes that it is dialling.
type fakeNetwork struct {
	mock string

	mu      sync.Mutex
	lookups int
	dialled []string
}

func (n *fakeNetwork) Lookup(_ context.Context, host string) ([]netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	if host == "rebinding.example" {
		n.lookups++
	}
	switch {
	case host == "nowhere.example":
		return nil, errors.New("no such host")
	case host == "inside.example", host == "rebinding.example" && n.lookups > 1:
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	return []netip.Addr{netip.MustParseAddr("203.0.113.1")}, nil
}

func (n *fakeNetwork) Dial(ctx context.Context, address string) (net.Conn, error) {
	n.mu.Lock()
	n.dialled = append(n.dialled, address)
	n.mu.Unlock()
	return new(net.Dialer).DialContext(ctx, "tcp", n.mock)
}

func mockSite(t *testing.T, changes routes) *fakeNetwork {
	site := routes{
		manifest.Path: reply(200, listing()), manifest.LegacyPath: redirect(manifest.Path), "/card": reply(200, card),
		"/":           html200(webPage, `Link: </.well-known/ard.json>; rel="ard"`),
		"/robots.txt": reply(200, "User-agent: *\nagentmap: /.well-known/ard.json # ours\n"),
	}
	maps.Copy(site, changes)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler := site[r.URL.Path]; handler != nil {
			handler(w, r)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return &fakeNetwork{mock: server.Listener.Addr().String()}
}

func run(t *testing.T, host string, opts Options) Report {
	t.Helper()
	report, err := Site(t.Context(), &url.URL{Scheme: "http", Host: host}, opts)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// summary lists the distinct findings in alphabetical order.
func summary(report Report) string {
	var parts []string
	for _, f := range report.Findings {
		parts = append(parts, fmt.Sprint(f.Severity, " ", f.Code))
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), ", ")
}

func TestFindings(t *testing.T) {
	const queries, noCORS, mcp = `["find a red bike","which locks are in stock"]`, "Access-Control-Allow-Origin: ", "application/mcp-server-card+json"
	const dead, cardURL = "error dead-signal, ", `"url":"http://shop.example/card"`
	for name, tc := range map[string]struct {
		changes routes
		want    string
	}{
		"a good site":  {nil, ""},
		"mistake 1":    {routes{manifest.Path: reply(200, `{"entries":{}}`)}, "error entries-not-array"},
		"mistake 2":    {listed(`"url"`, `"data":{},"url"`), "error url-and-data"},
		"mistake 3":    {listed(mcp, "tool"), "error invalid-type"},
		"mistake 4":    {routes{"/card": html200(webPage + `<input type=password>`)}, "error url-is-page"},
		"mistake 5":    {listed("air:shop.example", "air:bank.example"), "error foreign-publisher"},
		"mistake 6":    {listed(queries, "[]"), "warning no-queries"},
		"mistake 7":    {listed(queries, `["bikes","locks"]`), "warning query-label"},
		"mistake 8":    {routes{manifest.Path: html200(listing())}, "error served-as-html"},
		"a fallback":   {routes{manifest.Path: html200(webPage)}, dead + "error served-as-html"},
		"mistake 9":    {routes{manifest.Path: reply(401, "")}, dead + "error login-required"},
		"a login page": {routes{manifest.Path: redirect("/users/sign_in"), "/users/sign_in": html200(webPage)}, dead + "error login-required"},
		"a login host": {routes{manifest.Path: redirect("http://nowhere.example/oauth2/start")}, dead + "error login-required"},
		"mistake 10":   {routes{manifest.Path: nil, manifest.LegacyPath: reply(200, listing(queries, "[]"))}, dead + "error legacy-only, warning no-queries"},

		"nothing":             {routes{manifest.Path: nil}, dead + "error manifest-missing"},
		"a server error":      {routes{manifest.Path: reply(503, "")}, dead + "error manifest-unavailable"},
		"a redirect loop":     {routes{manifest.Path: redirect(manifest.Path)}, dead + "error manifest-unavailable"},
		"too large":           {routes{manifest.Path: reply(200, listing()+strings.Repeat(" ", manifest.MaxBytes))}, "error too-large"},
		"a bare date":         {listed(`"url"`, `"updatedAt":"2026-03-31","url"`), "error incomplete-date"},
		"a relative URL":      {listed("http://shop.example/", "/"), "error invalid-url"},
		"www":                 {listed("air:shop.example", "air:www.shop.example"), ""},
		"plain text":          {routes{manifest.Path: reply(200, listing(), "Content-Type: text/plain")}, "warning content-type"},
		"no CORS":             {routes{manifest.Path: reply(200, listing(), noCORS)}, "warning missing-cors"},
		"CORS twice":          {routes{manifest.Path: reply(200, listing(), noCORS+"*, *")}, "warning missing-cors"},
		"none on the 301":     {routes{manifest.LegacyPath: redirect(manifest.Path, noCORS)}, "warning missing-cors"},
		"one redirect":        {routes{manifest.Path: redirect("/a"), "/a": reply(200, listing())}, ""},
		"two redirects":       {routes{manifest.Path: redirect("/a"), "/a": redirect("/b"), "/b": reply(200, listing())}, "warning too-many-redirects"},
		"no former path":      {routes{manifest.LegacyPath: nil}, "note legacy-missing"},
		"a dead url":          {routes{"/card": nil}, "error dead-url"},
		"a dead host":         {listed("//shop.example", "//nowhere.example"), "error dead-url"},
		"a locked url":        {routes{"/card": reply(403, "")}, "warning locked-url"},
		"a huge document":     {routes{"/card": reply(200, card+strings.Repeat(" ", 16<<20))}, "note unchecked-url"},
		"another kind":        {listed(mcp, manifest.TypeOpenAPI), "error type-mismatch"},
		"no known kind":       {routes{"/card": reply(200, `{"ok":true}`)}, "error type-mismatch"},
		"no archive":          {listed(mcp, manifest.TypeSkillZip), "error type-mismatch"},
		"a registry's URL":    {listed(mcp, manifest.TypeRegistry, "/card", "/v1"), ""},
		"a mistyped scheme":   {listed("http://", "htp://"), "warning unusual-scheme"},
		"no entries":          {routes{manifest.Path: reply(200, `{"entries":[]}`)}, "warning no-entries"},
		"an inline card":      {listed(cardURL, `"data":`+card), ""},
		"an abridged card":    {listed(cardURL, `"data":{"a":1}`), ""},
		"another kind inline": {listed(cardURL, `"data":{"openapi":"3.0.0","info":{"title":"A"},"paths":{}}`), "error type-mismatch"},
		"a product's page":    {routes{"/card": redirect("/products/sso/"), "/products/sso/": html200(webPage)}, "error url-is-page"},
		"a url's login":       {routes{"/card": redirect("/sso/start"), "/sso/start": html200(webPage)}, "warning locked-url"},
		"a copy":              {routes{manifest.LegacyPath: reply(200, " "+listing())}, ""},
		"an outdated copy":    {routes{manifest.LegacyPath: reply(200, listing(":search", ":old"))}, "warning second-manifest"},
		"a faulty copy":       {routes{manifest.LegacyPath: reply(200, listing(mcp, "tool"))}, "warning second-manifest"},
		"a signal to that":    {routes{"/robots.txt": reply(200, "Agentmap: /old"), "/old": reply(200, listing(mcp, "tool"))}, "error second-manifest"},
		"no signals":          {routes{"/": html200("<html>"), "/robots.txt": nil}, "note signal-missing"},
		"a dead header":       {routes{"/": html200(webPage, "Link: </gone>; rel=ard")}, "error dead-signal"},
		"a tag's base":        {routes{"/": html200(`<html><base href="//nowhere.example"><link rel=ard href=/.well-known/ard.json>`)}, dead + "note signal-missing"},
		"a wrong Agentmap":    {routes{"/robots.txt": reply(200, "Agentmap: http://shop.example/card")}, "error dead-signal"},
	} {
		report := run(t, "shop.example", Options{Network: mockSite(t, tc.changes)})
		if got := summary(report); got != tc.want {
			t.Errorf("%s: got %q, want %q\n%v", name, got, tc.want, report.Findings)
		}
	}
}

func TestSignalsAreListed(t *testing.T) {
	page := html200(`<html><script type="application/ld+json">{"identifier":"urn:air:a:b"}</script>`)
	got := fmt.Sprint(run(t, "shop.example", Options{Network: mockSite(t, routes{"/": page})}).Signals)
	if got != "[{well-known true} {legacy true} {link-header false} {link-tag false} {agentmap true} {json-ld true}]" {
		t.Error(got)
	}
}

func TestSignalsShareAFetch(t *testing.T) {
	var fetches atomic.Int32
	report := run(t, "shop.example", Options{Network: mockSite(t, routes{
		"/":           html200(`<html><link rel=ard href=/copy>`, "Link: </copy>; rel=ard"),
		"/robots.txt": reply(200, "Agentmap: http://shop.example/copy"),
		"/copy": func(w http.ResponseWriter, r *http.Request) {
			fetches.Add(1)
			reply(200, listing())(w, r)
		},
	})})
	if fetches.Load() != 1 || summary(report) != "" {
		t.Errorf("%d fetches: %s", fetches.Load(), summary(report))
	}
}

func TestANamedDocument(t *testing.T) {
	nested := reply(200, listing(":search", ":other"))
	for want, changes := range map[string]routes{
		"{well-known true} ": {"/x.json": nested},
		"{well-known false} note legacy-missing, note signal-missing, warning manifest-missing": {"/x.json": nested, manifest.Path: nil, "/": nil, "/robots.txt": nil},
	} {
		report, err := Site(t.Context(), &url.URL{Scheme: "http", Host: "shop.example", Path: "/x.json"}, Options{Network: mockSite(t, changes)})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(report.Signals[0], " ", summary(report)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFindingsNameTheCause(t *testing.T) {
	for says, changes := range map[string]routes{
		"Access-Control-Allow-Origin is there more than once": {manifest.Path: reply(200, listing(), "Access-Control-Allow-Origin: *, *")},
		`Access-Control-Allow-Origin allows only "null"`:      {manifest.Path: reply(200, listing(), "Access-Control-Allow-Origin: null")},
		"give the real domain with --publisher":               listed("air:shop.example", "air:bank.example"),
	} {
		if got := fmt.Sprint(run(t, "shop.example", Options{Network: mockSite(t, changes)}).Findings); !strings.Contains(got, says) {
			t.Errorf("got %s, want %q", got, says)
		}
	}
}

func TestPublisherForStaging(t *testing.T) {
	for publisher, want := range map[string]string{"": "error foreign-publisher", "shop.example": ""} {
		network := mockSite(t, listed("//shop.example", "//127.0.0.1"))
		if got := summary(run(t, "127.0.0.1", Options{Network: network, Publisher: publisher})); got != want {
			t.Errorf("--publisher %q: got %q", publisher, got)
		}
	}
}

func TestAPublicSiteCannotLeadToPrivateAddresses(t *testing.T) {
	closing := reply(200, listing("shop.example", "rebinding.example"), "Connection: close")
	for name, tc := range map[string]struct {
		host    string
		changes routes
		want    string
	}{
		"an address":          {"shop.example", listed("//shop.example", "//127.0.0.1"), "blocked-url"},
		"a mapped address":    {"shop.example", listed("//shop.example", "//[::ffff:127.0.0.1]"), "blocked-url"},
		"a name":              {"shop.example", listed("//shop.example", "//inside.example"), "blocked-url"},
		"a redirect":          {"shop.example", routes{"/card": redirect("http://inside.example/x")}, "blocked-url"},
		"the manifest itself": {"shop.example", routes{manifest.Path: redirect("http://inside.example/x")}, "manifest-unavailable"},
		"a signal":            {"shop.example", routes{"/robots.txt": reply(200, "Agentmap: http://inside.example/x")}, "dead-signal"},
		"a change in DNS":     {"rebinding.example", routes{manifest.Path: closing}, "blocked-url"},
	} {
		network := mockSite(t, tc.changes)
		if got := summary(run(t, tc.host, Options{Network: network})); !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %q", name, got)
		}
		if i := slices.IndexFunc(network.dialled, func(address string) bool { return address != "203.0.113.1:80" }); i >= 0 {
			t.Errorf("%s: dialled %s", name, network.dialled[i])
		}
	}
}

func TestFetchesRunConcurrentlyWithinLimits(t *testing.T) {
	var entries []string
	for i := range maxURLs + 1 {
		entries = append(entries, strings.NewReplacer(`:search"`, fmt.Sprintf(`:s%d"`, i), "/card", fmt.Sprintf("/card?%d", i)).Replace(goodEntry))
	}
	var mu sync.Mutex
	underWay, peak, total, last := 0, 0, 0, ""
	full := make(chan struct{})
	report := run(t, "shop.example", Options{
		Progress: func(done, total int) { last = fmt.Sprint(done, " of ", total) },
		Network: mockSite(t, routes{
			manifest.Path: reply(200, `{"entries":[`+strings.Join(entries, ",")+`]}`),
			"/card": func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				underWay, total = underWay+1, total+1
				if peak = max(peak, underWay); total == maxFetches {
					close(full)
				}
				mu.Unlock()
				<-full
				mu.Lock()
				underWay--
				mu.Unlock()
				reply(200, card)(w, r)
			},
		}),
	})
	if peak != maxFetches || total != maxURLs || last != "1000 of 1000" || summary(report) != "warning unchecked-url" {
		t.Errorf("%d fetches, %d at once, progress %q: %s", total, peak, last, summary(report))
	}
}
