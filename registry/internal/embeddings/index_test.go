package embeddings

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

func TestAModelThatWasSwappedBeforeAReloadIsNoticedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 2)
		f.load()
		f.swapModel()
		f.load()
		_, _ = f.search("ship", nil)
		time.Sleep(pauseAfterFailure)
		f.firstPage("ship")
	})
}

func TestATightRateLimitOnlySlowsEmbeddingDown(t *testing.T) {
	for _, every := range []time.Duration{time.Second, 20 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			f, limit := newFixture(t, 90), rate.NewLimiter(rate.Every(every), 1)
			f.setFault(func(r *http.Request, inputs []string) (*http.Response, error) {
				if limit.Allow() {
					return nil, nil
				}
				return refuse(http.StatusTooManyRequests, "")(r, inputs)
			})
			f.load()
			// The check, the samples, the probes and the entries need 25 requests.
			time.Sleep(2 * 25 * every)
			_, texts := f.take()
			if n := f.WithoutVector(); n > 0 || len(slices.Compact(slices.Sorted(slices.Values(texts)))) < len(texts) {
				t.Errorf("at one request in %s, %d entries have no vector after %d texts", every, n, len(texts))
			}
		})
	}
}

func TestAFullStorageCostsNoMoreRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 2)
		f.storage.full.Store(true)
		f.load()
		f.take()
		time.Sleep(10 * time.Minute)
		if requests, _ := f.take(); requests > 0 {
			t.Errorf("%d more requests", requests)
		}
		f.storage.full.Store(false)
		time.Sleep(time.Minute)
		f.firstPage("ship")
	})
}

func TestAModelThatIsSwappedWhileItIsMeasuredIsMeasuredAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 2)
		f.setFault(func(r *http.Request, inputs []string) (*http.Response, error) {
			if slices.Contains(inputs, nonsenseSamples[0]) {
				return refuse(http.StatusServiceUnavailable, "")(r, inputs)
			}
			return nil, nil
		})
		f.load()
		f.swapModel()
		f.setFault(nil)
		time.Sleep(time.Minute)
		if _, texts := f.take(); strings.Count(strings.Join(texts, "\n"), sentenceSamples[0]) != 2 {
			t.Errorf("the first sample was not embedded once by each model: %q", texts)
		}
		f.firstPage("ship")
	})
}

// The search page asks the index for its results, and again for each of its filters.
func TestARefusedTextIsNotSentAgainAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 2)
		f.load()
		f.take()
		f.setFault(refuse(http.StatusInternalServerError, ""))
		for range 5 {
			_, _ = f.search("ship", nil)
		}
		if requests, _ := f.take(); requests != 1 {
			t.Errorf("%d requests, want 1", requests)
		}
		f.setFault(nil)
		f.firstPage("a ship")
		time.Sleep(pauseAfterFailure)
		f.firstPage("ship")
	})
}

func TestEverySearchObeysRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 2)
		f.load()
		next := f.firstPage("ship").Next
		f.load()

		// Two requests are under way when the server asks for a pause. One times out, and both succeed.
		f.setFault(func(*http.Request, []string) (*http.Response, error) {
			time.Sleep(searchTimeout + time.Second)
			return nil, nil
		})
		go func() { _, _ = f.search("slow", nil) }()
		go func() { _, _ = f.search("slow too", next) }()
		synctest.Wait()
		f.setFault(refuse(http.StatusTooManyRequests, "60"))
		_, _ = f.search("boat", nil)
		f.setFault(nil)

		time.Sleep(59 * time.Second)
		f.take()
		_, _ = f.search("a ship", nil)
		_, err := f.search("ship", next)
		if requests, _ := f.take(); requests > 0 || !errors.Is(err, index.ErrUnavailable) {
			t.Errorf("%d requests during the pause, and a later page has the error %v", requests, err)
		}
		time.Sleep(time.Second)
		f.firstPage("ship")
	})
}

func TestALaterPageSurvivesAReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 2)
		f.load()
		next := f.firstPage("ship").Next
		f.load()
		f.setFault(func(r *http.Request, _ []string) (*http.Response, error) {
			f.setFault(nil)
			t.Cleanup(f.Start(f.config))
			<-r.Context().Done()
			return nil, r.Context().Err()
		})
		if page, err := f.search("ship", next); err != nil || len(page.Hits) != 1 {
			t.Errorf("%d hits, and the error %v", len(page.Hits), err)
		}
	})
}

func TestAFullCacheKeepsTheLatestRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 2)
		f.load()
		const recent = 500
		texts := make([]string, 2*maxCachedSearches)
		for i := range texts {
			texts[i] = "ship " + strconv.Itoa(i)
			_, _ = f.search(texts[i], nil)
		}
		f.take()
		for _, text := range texts[len(texts)-recent:] {
			_, _ = f.search(text, nil)
		}
		if requests, _ := f.take(); requests > 0 {
			t.Errorf("%d of the last %d requests were embedded again", requests, recent)
		}
	})
}

func TestAMalformedReplyIsNotLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 1)
		f.setFault(func(*http.Request, []string) (*http.Response, error) {
			return nil, errors.New(`malformed MIME header line: "unknown key sk-secret"`)
		})
		f.load()
		if logged := fmt.Sprint(f.logs.All()[0].ContextMap()); strings.Contains(logged, "secret") || !strings.Contains(logged, "not HTTP") {
			t.Errorf("the log has %s", logged)
		}
	})
}

func delay(d time.Duration) fault {
	return func(*http.Request, []string) (*http.Response, error) {
		time.Sleep(d)
		return nil, nil
	}
}

func TestASlowServerRanksTheNextSearchOrAnyWithinTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 2)
		f.load()
		f.setFault(delay(600 * time.Millisecond))
		if page, err := f.search("ship", nil); err != nil || page.Ranking != index.KeywordsOnly {
			t.Errorf("the ranking is %v, and the error %v", page.Ranking, err)
		}
		time.Sleep(time.Second)
		f.firstPage("ship")

		f.config.Timeout = time.Second
		f.load()
		f.firstPage("a ship")
	})
}

func TestALongTimeoutLeavesTimeToRankByKeywords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 2)
		f.config.Timeout = time.Minute
		f.load()
		f.setFault(delay(10 * time.Second))
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if page, err := f.Search(ctx, index.Query{Text: "ferry"}, index.Paging{Size: 1}); err != nil || ctx.Err() != nil || len(page.Hits) != 1 {
			t.Errorf("%d hits, and the errors %v and %v", len(page.Hits), err, ctx.Err())
		}
		time.Sleep(10 * time.Second)
	})
}

func TestUnusedVectorsAreDeletedAtEachStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 1)
		f.load()
		s := newStore(f.config)
		must(t, s.saveVectors(t.Context(), new(model), "submitted/gone", nil))
		f.Index = new(Index)
		f.load()
		if f.storage.Exists(t.Context(), s.key("/submitted/gone.json")) {
			t.Error("the vectors of a source without a record are still stored")
		}
	})
}
