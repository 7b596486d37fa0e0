package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

func TestOnlyAnExemptClientGetsPastSixtySubmissions(t *testing.T) {
	const trusted = "trusted_proxies static 127.0.0.1/32 10.0.0.0/8"
	for name, tc := range map[string]struct {
		exempt, servers, header string
		want                    int
	}{
		"in the range":            {"192.0.2.0/24 127.0.0.0/8", "", "Accept: */*", 200},
		"outside it":              {"192.0.2.0/24", "", "Accept: */*", 429},
		"a claim without a proxy": {"192.0.2.0/24", "", "X-Forwarded-For: 192.0.2.1", 429},
		"through a proxy":         {"192.0.2.0/24", trusted, "X-Forwarded-For: 192.0.2.1", 200},
		"through two proxies":     {"192.0.2.0/24", trusted + "\ntrusted_proxies_strict", "X-Forwarded-For: 192.0.2.1, 10.0.0.1", 200},
		"a claim through a proxy": {"192.0.2.0/24", trusted, "X-Forwarded-For: 192.0.2.1, 198.51.100.1", 429},
		"a proxy in the range":    {"127.0.0.0/8", "", "X-Forwarded-For: 198.51.100.1", 429},
		"another site's page":     {"127.0.0.0/8", "", "Sec-Fetch-Site: cross-site", 429},
	} {
		t.Run(name, func(t *testing.T) {
			c := testbed.Start(t, testbed.Config{Servers: tc.servers, Site: "ard_registry {\ninspect off\nsubmit {\nallow 127.0.0.0/8\nexempt " + tc.exempt + "\n}\n}"})
			body := `{"url": "` + siteWith(t, withQueries) + `"}`
			for range 60 {
				expect(t, c.Do("POST", "/submit", body, tc.header), 200)
			}
			expect(t, c.Do("POST", "/submit", body, tc.header), tc.want)
		})
	}
}

func TestAnExemptClientsTenantsPassTheLimitOfTheirDomain(t *testing.T) {
	app := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := strings.Cut(r.Host, ":")
		files(map[string]string{ardPath: strings.ReplaceAll(withQueries, "shop.localhost", host)})(w, r)
	})
	cfg := testbed.Config{Site: "ard_registry {\ninspect off\nsubmit {\nallow 127.0.0.0/8\nexempt 127.0.0.0/8\n}\n}"}
	c := testbed.Spawn(t, cfg)
	for i := range 120 {
		if i == 110 {
			c.Restart(cfg)
			awaitCrawls(t, c, "")
		}
		site := strings.Replace(app, "127.0.0.1", fmt.Sprintf("t%d.shops.localhost", i), 1)
		expect(t, c.Do("POST", "/submit", `{"url": "http://`+site+`"}`), 200)
	}
	equal(t, "entries", c.Get("/agents").JSON("total"), "120")
}
