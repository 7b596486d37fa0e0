package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// submissions is a registry that notes what is submitted, and repeats the key that it was sent.
type submissions struct {
	url     string
	mu      sync.Mutex
	targets []string
}

func newSubmissions(t *testing.T) *submissions {
	s := new(submissions)
	s.url = "http://" + testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.targets = append(s.targets, r.URL.Path+" "+gjson.GetBytes(body, "domain").Str+gjson.GetBytes(body, "url").Str)
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprintf(w, `{"message": "thanks for %s", "findings": [{"code": "thin", "message": "add queries"}]}`, r.Header.Get("Authorization"))
	})
	return s
}

func (s *submissions) all() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(slices.Values(s.targets))
}

func TestOnlyPublicNamedSitesAreAnnounced(t *testing.T) {
	registry, tenants, storage := newSubmissions(t), t.TempDir(), t.TempDir()
	testbed.WriteFile(t, tenants, "tenant.example.json", document("shop"))
	app := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/openapi.json" || r.Header.Get("X-Team") == "" {
			http.NotFound(w, r)
			return
		}
		send(w, "application/json", `{"openapi": "3.1.0", "info": {"title": "Inside", "version": "1"}, "paths": {"/a": {"get": {"summary": "List the rooms"}}}}`)
	})
	announce := "announce " + registry.url + " {\nheader Authorization \"Bearer {env.REGISTRY_KEY}\"\n}\n"
	own, tlsPort := ard(announce), testbed.FreePort()
	config := func(more string) testbed.Config {
		return testbed.Config{Storage: storage, Sites: more + `
			http://open.example:$PORT {
				` + own + `
			}
			http://a.internal:$PORT, http://b.internal:$PORT {
				` + ard("origin https://cdn.example\n"+announce) + `
			}
			http://guarded.example:$PORT {
				` + own + `
				@outside not client_ip 127.0.0.1
				abort @outside
			}
			https://mtls.example:` + tlsPort + ` {
				tls internal {
					client_auth {
						mode require
					}
				}
				` + own + `
			}
			http://reader.example:$PORT {
				ard discover {
					public
					read_as {
						header X-Team a
					}
					` + announce + `
				}
				reverse_proxy ` + app + `
			}
			http://quiet.example:$PORT {
				` + ard() + `
			}
			http://*.any.example:$PORT {
				` + own + `
			}
			http://:$PORT {
				` + ard("tenant file "+tenants+"/{host}.json\n"+announce) + `
			}`}
	}
	c := testbed.Spawn(t, config(""), "REGISTRY_KEY=open-sesame")
	expect(t, c.Manifest("made-up.any.example"), 200)
	at := func(host string) string { return "/submit http://" + host + ":" + c.Port }
	awaitAnswer := func(host string) (report testbed.Response) {
		testbed.Eventually(t, host+" is announced", func() bool {
			report = c.Admin.Get("/ard/sites/" + host)
			return report.JSON("announcements.0.last.status") == "202"
		})
		return report
	}
	report := awaitAnswer("tenant.example") // the last in order
	want := []string{"/submit cdn.example", at("open.example"), at("tenant.example")}
	equal(t, "announced", registry.all(), want)
	equal(t, "the answer", report.JSON("announcements.0.last.[message,findings.0.code]"), `["thanks for xxxxxxxxxxxxxxxxxx","thin"]`)
	equal(t, "why not", c.Admin.Get("/ard/sites/guarded.example").JSON("announcements.0.withheld"), "it is private")

	more := config("http://zoo.example:$PORT {\n" + own + "\n}")
	out, _ := c.Command(more, "ard", "preview").CombinedOutput() // Its findings decide the exit code.
	contains(t, string(out), "would announce http://zoo.example:"+c.Port+" to "+registry.url)
	equal(t, "private sites in "+string(out), strings.Count(string(out), "because it is private"), 2)
	testbed.Must(t, c.Command(more, "validate").Run())
	equal(t, "after preview and validate", registry.all(), want)

	c.Restart(more)
	awaitAnswer("zoo.example")
	equal(t, "after a restart", registry.all(), append(want, at("zoo.example")))
	stored, err := filepath.Glob(storage + "/ard/announced/*/sites/*.json")
	testbed.Must(t, err)
	equal(t, "records", len(stored), 4)
	everything := c.Log() + c.Admin.Get("/config/").Body
	for _, file := range stored {
		everything += read(t, file)
	}
	equal(t, "whether the key is shown", strings.Contains(everything, "open-sesame"), false)

	// An hour later, one site is private, one is not in the configuration, and a tenant has left.
	for _, file := range stored {
		testbed.WriteFile(t, filepath.Dir(file), filepath.Base(file), strings.Replace(read(t, file), `"not_before":"2`, `"not_before":"1`, 1))
	}
	testbed.Must(t, os.Remove(filepath.Join(tenants, "tenant.example.json")))
	own += basicAuth
	c.Restart(config(""))
	want = append(want, at("zoo.example"), at("zoo.example"), at("open.example"), at("tenant.example"))
	if !testbed.Within(func() bool { return len(registry.all()) >= len(want) }) {
		t.Log(c.Log())
	}
	equal(t, "after they have gone", registry.all(), slices.Sorted(slices.Values(want)))
}

func TestANameThatRedirectsIsNotAnnounced(t *testing.T) {
	registry := newSubmissions(t)
	own := ard("announce " + registry.url + "\n")
	block := func(hosts, rest string) string {
		return siteBlock("http://"+strings.ReplaceAll(hosts, " ", ":$PORT, http://")+":$PORT", own+"\n"+rest+"\nrespond ok")
	}
	c := testbed.Spawn(t, testbed.Config{Sites: block("a.example www.a.example", "@www host www.a.example\nredir @www http://{labels.1}.{labels.0}:$PORT{uri} 308") +
		block("b.example www.b.example", "@bare host b.example\nredir @bare https://www.b.example{uri}") +
		block("api.c.example c.example", "@home {\nhost api.c.example\npath /\n}\nredir @home http://c.example/docs") +
		block("d.example e.example", "@d host d.example\nredir @d http://e.example\nredir http://d.example") +
		block("api.f.example f.example", "@api {\nhost api.f.example\npath /v1/*\n}\nhandle @api {\nrespond v1\n}\n"+
			"@rest host api.f.example\nhandle @rest {\nredir http://f.example/docs\n}") +
		block("g.example www.g.example", "redir /old /new\n@www host www.g.example\nredir @www http://g.example{uri}") +
		block("zoo.example", "redir http://a.example{uri}")})
	testbed.Eventually(t, "the last site is announced", func() bool {
		return c.Admin.Get("/ard/sites/zoo.example").JSON("announcements.0.last.status") == "202"
	})
	got := strings.NewReplacer("/submit http://", "", ":"+c.Port, "").Replace(strings.Join(registry.all(), " "))
	equal(t, "announced", got, "a.example api.c.example api.f.example c.example d.example e.example f.example g.example www.b.example zoo.example")
	equal(t, "why not", c.Admin.Get("/ard/sites/www.a.example").JSON("announcements.0.withheld"), "it redirects to a.example")
}

func TestAPauseShowsForEverySite(t *testing.T) {
	registry := testbed.App(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3000")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	c := testbed.Spawn(t, testbed.Config{Sites: siteBlock("http://a.example:$PORT, http://b.example:$PORT", ard("announce http://"+registry+"\n"))})
	var until time.Time
	testbed.Eventually(t, "the site that waits shows the pause", func() bool {
		return until.UnmarshalText([]byte(c.Admin.Get("/ard/sites/b.example").JSON("announcements.0.paused_until"))) == nil
	})
	equal(t, "its length", time.Until(until).Round(10*time.Minute), 50*time.Minute)
	testbed.Eventually(t, "it is logged", func() bool { return strings.Contains(c.Log(), "the registry has asked for a pause") })
}

// The public registry is only named: preview sends nothing.
func TestAPublicRegistryIsToldOnlyOfWhatItCanReach(t *testing.T) {
	own := ard("announce https://registry.invalid/")
	file := testbed.WriteFile(t, t.TempDir(), "Caddyfile", "{\nhttps_port 8443\n}\n"+
		"shop.example, wiki.internal, app.localhost, 10.0.0.7, other.example:9443 {\n"+own+"\n}\nbound.example:9444 {\nbind 127.0.0.1\n"+own+"\n}\n")
	_, out, errOut := caddyARD(t, "", "preview", "--json", "--config", file)
	equal(t, "origins"+errOut, gjson.Get(out, "#.announcements.0.origin").Raw, `["https://other.example:9443","https://shop.example"]`)
}

func TestAnnounceRefusesBadOptions(t *testing.T) {
	for option, want := range map[string]string{
		"announce":                          "announce takes one registry",
		"announce registry.example":         "write one such as https://registry.example",
		"announce https://me:zq7@r.example": "without a password",
		"announce https://r.example/submit\nannounce https://R.example/": "names https://r.example twice",
		"announce https://r.example {\nheader Key: zq7\n}":               "remove any colon",
	} {
		_, err := testbed.Adapt("example.com {\n" + ard(option) + "\n}")
		contains(t, fmt.Sprint(err), want)
		equal(t, "whether it repeats the secret", strings.Contains(fmt.Sprint(err), "zq7"), false)
	}
}

func TestAReloadDuringAnAnnouncementDoesNotRepeatIt(t *testing.T) {
	release := make(chan struct{})
	registry := newMock(t, func(http.ResponseWriter, *http.Request) {
		select {
		case <-release:
		case <-t.Context().Done():
		}
	})
	config := func(hosts string) testbed.Config {
		return testbed.Config{Sites: hosts + " {\n" + ard("announce http://"+registry.addr) + "}"}
	}
	c := testbed.Start(t, config("http://a.example:$PORT"))
	testbed.Eventually(t, "the registry is asked", func() bool { return len(registry.seen("/submit")) == 1 })
	testbed.Must(t, c.Load(config("http://a.example:$PORT, http://b.example:$PORT")))
	close(release)
	for _, host := range []string{"a.example", "b.example"} {
		testbed.Eventually(t, host+" is announced", func() bool {
			return c.Admin.Get("/ard/sites/"+host).JSON("announcements.0.last.status") == "200"
		})
	}
	equal(t, "requests", len(registry.seen("/submit")), 2)
}

func TestAnAnnouncementFollowsNoRedirectElsewhere(t *testing.T) {
	elsewhere := newSubmissions(t)
	registry := testbed.App(t, http.RedirectHandler(elsewhere.url+"/submit", http.StatusTemporaryRedirect).ServeHTTP)
	c := testbed.Start(t, testbed.Config{Sites: "http://a.example:$PORT {\n" + ard("announce http://"+registry+" {\nheader X-Key zq7\n}") + "}"})
	testbed.Eventually(t, "the redirect is the answer", func() bool {
		return c.Admin.Get("/ard/sites/a.example").JSON("announcements.0.last.status") == "307"
	})
	equal(t, "requests elsewhere", len(elsewhere.all()), 0)
}
