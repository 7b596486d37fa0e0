package inspect

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

const api = `{"openapi":"3.1.0","info":{"title":"Shop"},"paths":{"/buy":{"post":{"operationId":"buy"}}}}`

// site is a local site with an OpenAPI file, which is read in memory.
type site struct {
	Source
	handler http.HandlerFunc
}

func newSite(entries int) *site {
	s := &site{handler: crawltest.Text(api)}
	s.Source = Source{Mode: Own, Every: time.Hour, Target: crawl.Target{URL: &url.URL{Scheme: "https", Host: "shop.test"}, Listed: true, InMemory: s}}
	for range entries {
		s.Add([]record.Entry{{JSON: fmt.Appendf(nil, `{"type":%q,"url":"https://shop.test/doc"}`, manifest.TypeOpenAPI)}})
	}
	return s
}

func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	s.handler(w, r)
	return w.Result(), nil
}

func (s *site) check(t *testing.T) {
	t.Helper()
	network := crawltest.New(t)
	round := Round{Crawler: crawl.New(nil, network, network), SaveTools: func(string, []byte) error { return nil }, HasTools: func(string) bool { return true }}
	defer round.Crawler.Close()
	if !round.Check(t.Context(), &s.Source) {
		t.Fatal("nothing is due")
	}
}

func TestALocalSiteKeepsItsToolsOnlyThroughAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		tools   int
	}{
		"an outage":    {crawltest.Status(http.StatusBadGateway), 1},
		"a rate limit": {crawltest.Status(http.StatusTooManyRequests), 1},
		"hidden":       {http.NotFound, 0},
		"a login page": {crawltest.Text("<html>Sign in</html>"), 0},
	} {
		s := newSite(1)
		s.check(t)
		s.handler, s.Items[0].CheckedAt = c.handler, time.Time{}
		if s.check(t); len(s.Items[0].Tools) != c.tools {
			t.Errorf("%s: the tools are %v", name, s.Items[0].Tools)
		}
	}
}

func TestAClockThatIsAheadCausesNoLoop(t *testing.T) {
	s := newSite(1)
	s.check(t)
	if s.Since = time.Now().Add(time.Minute); !s.DueAt().Equal(s.Since) {
		t.Errorf("the entry is due at %v", s.DueAt())
	}
}

func TestAListedSourceHasALimit(t *testing.T) {
	for _, full := range []record.Inspection{{Size: maxSourceBytes}, {Tools: make([]index.Tool, maxSourceTools)}} {
		s := newSite(2)
		full.Input, full.CheckedAt = s.Items[0].input, time.Now()
		s.Items[0].Inspection = full
		if s.check(t); len(s.Items[1].Tools) > 0 || !strings.Contains(fmt.Sprint(s.Items[1].Findings), "limit") {
			t.Errorf("the inspection is %+v", s.Items[1].Inspection)
		}
	}
}

func TestARoundCanHaveSmallerLimits(t *testing.T) {
	withTools := func(count, size int) record.Inspection {
		return record.Inspection{Tools: make([]index.Tool, count), Size: size}
	}
	round := Round{MaxTools: 10, MaxBytes: 100, tools: 3, bytes: 90}
	for _, test := range []struct {
		tools, size int
		fits        bool
	}{{8, 15, true}, {9, 15, false}, {1, 16, false}} {
		if reason := round.refuse(withTools(1, 5), withTools(test.tools, test.size)); (reason == "") != test.fits {
			t.Errorf("%+v gives %q", test, reason)
		}
	}
}
