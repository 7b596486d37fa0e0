package federation

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// ask makes n searches for a first page, and returns their outcomes with spaces between.
func (f *fake) ask(t *testing.T, n int) string {
	t.Helper()
	var outcomes []string
	for range n {
		req := request(t, 10)
		nextPage(t, &req, f)
		synctest.Wait() // for a health check that is answered at once
		outcomes = append(outcomes, string(f.outcomes[len(f.outcomes)-1]))
	}
	return strings.Join(outcomes, " ")
}

// awaitHealthCheck returns once a health check has timed out.
func awaitHealthCheck() {
	time.Sleep(timeout)
	synctest.Wait()
}

func TestAFaultCostsOnlyThatUpstreamsResults(t *testing.T) {
	for name, fault := range map[string]handler{
		"slow":             hang,
		"an error":         answer(500, `{"results":[`+entry("bad")+`]}`),
		"not JSON":         answer(200, `{"results":[`+entry("bad")),
		"no results":       answer(200, `{"items":[]}`),
		"not a list":       answer(200, `{"results":`+entry("bad")+`}`),
		"too many bytes":   answer(200, `{"results":[]}`+strings.Repeat(" ", manifest.MaxBytes)),
		"too many results": answer(200, `{"results":[`+strings.Repeat("1,", manifest.MaxEntries)+`1]}`),
		"too deep":         answer(200, `{"results":`+strings.Repeat("[", 1<<20)),
		"too long a token": always(nil, strings.Repeat("x", maxTokenSize+1)),
		"a redirect loop":  answer(307, "", "Location: /search"),
	} {
		run(t, name, func(t *testing.T) {
			req, bad := request(t, 10, entry("own")), newFake("bad", fault)
			page := nextPage(t, &req, bad, newFake("good", paged(1, entries("a", "b"))))
			equal(t, "results", namesOf(page.Results), []string{"own", "a", "b"})
			equal(t, "missed", page.Missed, []string{bad.URL()})
			equal(t, "the next page", page.Next, nil)
		})
	}
}

func TestSlowUpstreamsCost700MillisecondsInAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pages := paged(1, entries("a", "b", "c", "d"))
		slow := newFake("slow", func(w http.ResponseWriter, r *http.Request, req ardapi.SearchRequest) {
			select {
			case <-time.After(250 * time.Millisecond):
				pages(w, r, req)
			case <-r.Context().Done():
			}
		})
		req, start := request(t, 10), time.Now()
		page := nextPage(t, &req, newFake("hung", hang), slow, newFake("hung-too", hang))
		if took := time.Since(start); took > 700*time.Millisecond {
			t.Errorf("the search took %s on the fake clock", took)
		}
		equal(t, "missed", len(page.Missed), 3)
		equal(t, "results", namesOf(append(page.Results, allPages(t, &req, nil, slow)...)), []string{"a", "b", "c", "d"})
	})
}

func TestAFailingUpstreamIsPausedForEverLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newFake("u", answer(502, ""))
		equal(t, "outcomes", u.ask(t, 5), "failed failed failed paused paused")
		for _, seconds := range []time.Duration{5, 10, 20, 40, 80, 160, 300, 300} {
			time.Sleep((seconds - 1) * time.Second)
			equal(t, "during the pause", u.ask(t, 1), "paused")
			time.Sleep(time.Second)
			equal(t, "after the pause", u.ask(t, 2), "failed paused")
		}
		u.set(always(nil, ""))
		time.Sleep(maxPause)
		equal(t, "once it works", u.ask(t, 2), "ok ok")
		equal(t, "warnings and notes", []int{u.logs.FilterLevelExact(zap.WarnLevel).Len(), u.logs.FilterLevelExact(zap.InfoLevel).Len()}, []int{1, 1})

		u.set(answer(401, ""))
		equal(t, "the next failures", u.ask(t, 4), "failed failed failed paused")
		time.Sleep(minPause)
		equal(t, "after a short pause again", u.ask(t, 1), "failed")
	})
}

func TestOnlyOneSearchProbesAPausedUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u, req := newFake("u", hang), request(t, 10)
		for _, wantRequests := range []int{20 + 1, 21 + 2} {
			var searches sync.WaitGroup
			for range 20 {
				searches.Go(func() { _, _ = Search(t.Context(), []*Upstream{u.Upstream}, req) })
			}
			searches.Wait()
			awaitHealthCheck()
			equal(t, "searches and health checks", len(u.requests), wantRequests)
			time.Sleep(minPause)
		}
		equal(t, "log lines", u.logs.Len(), 1)
	})
}

func TestRetryAfterIsObeyed(t *testing.T) {
	for header, pause := range map[string]time.Duration{"2": 2 * time.Second, "Sat, 01 Jan 2000 00:10:00 GMT": 10 * time.Minute, "99999999999": maxRetryAfter} {
		run(t, header, func(t *testing.T) {
			u := newFake("u", answer(429, "", "Retry-After: "+header))
			equal(t, "outcomes", u.ask(t, 1), "failed")
			u.set(always(nil, ""))
			time.Sleep(pause - time.Second)
			equal(t, "during the pause", u.ask(t, 1), "paused")
			time.Sleep(time.Second)
			equal(t, "after it", u.ask(t, 2), "ok ok")
		})
	}
}

func TestAClientCannotPauseAnUpstream(t *testing.T) {
	for name, tc := range map[string]struct {
		handler handler
		token   string
		want    Outcome
	}{
		"a query that is refused":      {answer(422, ""), "", Rejected},
		"a token that is unknown":      {answer(404, ""), "forged", Rejected},
		"a token that causes a fault":  {answer(500, ""), "forged", Rejected},
		"a token that brings nonsense": {answer(200, "{}"), "forged", Rejected},
		// A registry answers so if it cannot embed the text for a later page.
		"a token that cannot be served": {answer(503, "", "Retry-After: 5"), "forged", Rejected},
		"hanging up":                    {hang, "", Canceled},
	} {
		run(t, name, func(t *testing.T) {
			u, req := newFake("u", tc.handler), request(t, 10)
			req.State.Upstreams = map[string]position{u.key: {Token: tc.token}}
			misbehave := func() {
				u.set(tc.handler)
				for range 2 * maxFailures {
					ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
					_, _ = Search(ctx, []*Upstream{u.Upstream}, req)
					cancel()
					equal(t, "the outcome", u.outcomes[len(u.outcomes)-1], tc.want)
				}
			}
			misbehave()
			u.set(answer(500, ""))
			equal(t, "real failures", u.ask(t, 4), "failed failed failed paused")

			// Nor can it use up the probe.
			time.Sleep(minPause)
			misbehave()
			u.set(always(nil, ""))
			equal(t, "another client's search", u.ask(t, 1), "ok")
		})
	}
}

func TestQueriesThatFailDoNotPauseAnUpstreamThatWorks(t *testing.T) {
	for name, fault := range map[string]handler{"slow": hang, "a crash": answer(500, ""), "given up": answer(503, "", "Retry-After: 600")} {
		run(t, name, func(t *testing.T) {
			works := func(w http.ResponseWriter, r *http.Request, req ardapi.SearchRequest) {
				if req.Query.Text == "costly" {
					fault(w, r, req)
				} else {
					sendResults(w, nil, "")
				}
			}
			u := newFake("u", works)
			sendCostly := func(n int) {
				for range n {
					req := request(t, 10)
					req.Query.Text = "costly"
					equal(t, "missed", nextPage(t, &req, u).Missed, []string{u.URL()})
					synctest.Wait()
				}
			}
			for n := range 3 * maxFailures {
				sendCostly(n)
				equal(t, "another client's search", u.ask(t, 1), "ok")
			}
			equal(t, "log lines", u.logs.Len(), 0)

			// Nor does such a query renew a pause by being the first after it.
			u.set(answer(502, ""))
			equal(t, "real failures", u.ask(t, 4), "failed failed failed paused")
			u.set(works)
			time.Sleep(minPause)
			sendCostly(1)
			equal(t, "another client's search after the pause", u.ask(t, 1), "ok")
		})
	}
}

func TestAnUpstreamThatHangsStopsDelayingSearches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newFake("u", hang)
		equal(t, "outcomes", u.ask(t, 4), "timeout timeout timeout timeout")
		start := time.Now()
		equal(t, "after the health check", u.ask(t, 2), "paused paused")
		equal(t, "their delay", time.Since(start), 0)
	})
}

func TestAnUnavailableUpstreamSetsItsPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newFake("u", answer(503, "", "Retry-After: 60"))
		equal(t, "outcomes", u.ask(t, 2), "failed paused")
		u.set(always(nil, ""))
		time.Sleep(59 * time.Second)
		equal(t, "during the pause", u.ask(t, 1), "paused")
		time.Sleep(time.Second)
		equal(t, "after it", u.ask(t, 1), "ok")
	})
}

func TestNextPageTokenLeadsToTheNextPage(t *testing.T) {
	for _, other := range []string{``, `"pageToken":null,`, `"pageToken":"",`} {
		run(t, other, func(t *testing.T) {
			req, u := request(t, 10), newFake("u", func(w http.ResponseWriter, r *http.Request, req ardapi.SearchRequest) {
				body := `{"results":[` + entry("a") + `],` + other + `"nextPageToken":"more"}`
				if req.PageToken == "more" {
					body = `{"results":[` + entry("b") + `],"nextPageToken":null}`
				}
				answer(200, body)(w, r, req)
			})
			equal(t, "results", namesOf(allPages(t, &req, nil, u)), []string{"a", "b"})
		})
	}
}

type brokenIndex struct{ index.Index }

func (brokenIndex) Search(context.Context, index.Query, index.Paging) (index.Page, error) {
	return index.Page{}, index.ErrUnavailable
}

func TestUpstreamsDoNotHideAFailureOfTheOwnIndex(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upstreams := []*Upstream{newFake("a", always(entries("a"), "")).Upstream, newFake("b", hang).Upstream}
		if _, err := Search(t.Context(), upstreams, Request{Index: brokenIndex{}, PageSize: 10}); !errors.Is(err, index.ErrUnavailable) {
			t.Errorf("the error is %v", err)
		}
	})
}

func TestReferralsAreValidEntries(t *testing.T) {
	for address, want := range map[string][2]string{
		"https://find.example":               {"urn:air:find.example:registry", "https://find.example/search"},
		"https://find.example/search/":       {"urn:air:find.example:registry", "https://find.example/search"},
		"https://find.example:8443/a%2Fb/v1": {"urn:air:find.example:registry:8443-a-2Fb-v1", "https://find.example:8443/a%2Fb/v1/search"},
		"http://127.0.0.1:8090":              {"urn:air:agent.localhost:registry:127.0.0.1-8090", "http://127.0.0.1:8090/search"},
		"http://[::1]/research":              {"urn:air:agent.localhost:registry:1-research", "http://[::1]/research/search"},
	} {
		parsed, err := url.Parse(address)
		if err != nil {
			t.Fatal(err)
		}
		r := NewUpstream(Config{URL: parsed, Log: zap.NewNop()}).Referral()
		equal(t, address, [2]string{r.Identifier, r.URL}, want)
		e := manifest.Entry{Identifier: r.Identifier, DisplayName: r.DisplayName, Type: r.Type, URL: r.URL}
		if _, ok := validEntry(e.Encode(), parsed); !ok {
			t.Errorf("%+v is not valid", r)
		}
	}
}
