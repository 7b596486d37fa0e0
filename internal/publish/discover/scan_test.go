package discover

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/routes"
)

const openAPI = `{"openapi":"3.1.0","info":{"title":"Orders"},"paths":{}}`

// app is a server with one document, and the refresher that scans it. It must be
// used inside a synctest bubble.
type app struct {
	source.Refresher[struct{}]
	state     source.State[struct{}]
	abandoned atomic.Int32

	mu      sync.Mutex
	path    string
	delay   time.Duration
	unknown http.HandlerFunc
	asked   map[string]int
}

func newApp(t *testing.T, path string, unknown http.HandlerFunc) *app {
	return &app{path: path, unknown: unknown, asked: map[string]int{}, Refresher: source.Refresher[struct{}]{
		Policy: source.Policy{Refresh: 10 * time.Minute}, Context: t.Context(),
		Parse:   func(string, []byte) (struct{}, error) { return struct{}{}, nil },
		Limiter: source.NewLimiter(source.Limits{Total: 32, Named: 28, BestEffort: 20, Unknown: 12}),
	}}
}

func (a *app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	a.asked[r.URL.Path]++
	path := a.path
	a.mu.Unlock()
	if r.URL.Path != path {
		a.unknown(w, r)
		return
	}
	select {
	case <-time.After(a.delay):
		_, _ = io.WriteString(w, openAPI)
	case <-r.Context().Done():
	}
}

// visit simulates a page view every second for d, and returns the paths that are listed at
// the end.
func (a *app) visit(d time.Duration) (listed []string) {
	scanner := &Scanner{Refresh: a.Refresh, Search: time.Hour, Plan: Plan{Discover: true}, OnRead: func(source.Outcome) {}, Prefixes: func() []routes.Prefix { return nil }, Client: Client{
		AnonymousClient: routes.AnonymousClient{Server: a, Host: "shop.example", Abandoned: &a.abandoned},
		IsPublicOrigin:  func(*url.URL) bool { return false },
		Excludes:        func(string) bool { return false },
	}}
	for range d / time.Second {
		a.Get(source.NewCaller(a.Context, false), &a.state, func() source.Job[struct{}] { return source.Job[struct{}]{Source: scanner} })
		time.Sleep(time.Second)
	}
	synctest.Wait()
	if c := a.state.Status().Copy; !c.IsZero() {
		docs, _ := DecodeDocuments(c.Bytes())
		for _, d := range docs {
			listed = append(listed, d.Path)
		}
	}
	return listed
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// failAfter returns a handler that answers 500 after d.
func failAfter(d time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(d)
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// withHome answers the home page, and passes other paths to unknown.
func withHome(unknown http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == homePage {
			_, _ = io.WriteString(w, "<html>")
		} else {
			unknown(w, r)
		}
	}
}

func TestEveryUsualPathIsReachedWhenTheOthersHang(t *testing.T) {
	for _, place := range rootGuesses {
		for i, path := range place.paths {
			limit := 4 * time.Minute
			if i == 0 {
				limit = 40 * time.Second
			}
			synctest.Test(t, func(t *testing.T) {
				if listed := newApp(t, path, hang).visit(limit); !slices.Contains(listed, path) {
					t.Errorf("%s is not among %q", path, listed)
				}
			})
		}
	}
}

func TestASlowDocumentGetsMoreTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t, "/openapi.json", http.NotFound)
		a.delay = 5 * time.Second
		if listed := a.visit(15 * time.Second); len(listed) != 1 {
			t.Errorf("got %q", listed)
		}
	})
}

func TestMissedGuessesAreRepeatedHourly(t *testing.T) {
	for name, tc := range map[string]struct {
		unknown            http.HandlerFunc
		documents, guesses int
	}{
		"404": {http.NotFound, 7, 2},
		"500": {failAfter(0), 7, 3},
		// These searches take minutes, and check the document meanwhile.
		"hanging": {hang, 17, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a := newApp(t, "/openapi.json", tc.unknown)
				a.visit(69 * time.Minute)
				if documents, guesses := a.asked["/openapi.json"], a.asked["/server-card"]; documents != tc.documents || guesses != tc.guesses {
					t.Errorf("the document was read %d times, and a guess made %d times", documents, guesses)
				}
				if status := a.state.Status(); !status.Complete || status.Err != nil {
					t.Errorf("got %+v", status)
				}
			})
		})
	}
}

func TestADocumentThatMovesIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t, "/swagger.json", http.NotFound)
		a.visit(time.Second)
		a.path = "/openapi.json"
		if listed := a.visit(11 * time.Minute); !slices.Equal(listed, []string{"/openapi.json"}) {
			t.Errorf("got %q", listed)
		}
	})
}

func TestADocumentThatHasGoneIsAskedForEverLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t, "/openapi.json", http.NotFound)
		a.visit(time.Second)
		var times []time.Time
		a.path, a.unknown = "", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/openapi.json" {
				times = append(times, time.Now())
			}
			http.NotFound(w, r)
		}
		if listed := a.visit(58 * time.Minute); len(listed) != 0 {
			t.Errorf("got %q", listed)
		}
		var waits []int
		for i := 1; i < len(times); i++ {
			waits = append(waits, int(times[i].Sub(times[i-1]).Seconds()))
		}
		if want := []int{4, 8, 16, 32, 64, 128, 256, 512, 1024}; !slices.Equal(waits, want) {
			t.Errorf("the waits were %v seconds", waits)
		}
		a.visit(2 * time.Hour)
		before := len(times)
		if a.visit(2 * time.Hour); len(times)-before != 2 {
			t.Errorf("in the end it was asked for %d times in two hours", len(times)-before)
		}
	})
}

func TestALinkedDocumentComesBackAfterItsLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		linking := func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != homePage {
				http.NotFound(w, r)
				return
			}
			_, _ = io.WriteString(w, `<html><head><link rel="service-desc" href="/spec">`)
		}
		a := newApp(t, "/spec", linking)
		a.visit(time.Second)
		a.path, a.unknown = "", http.NotFound
		a.visit(10*time.Minute + 5*time.Second)
		a.unknown = linking
		if listed := a.visit(10 * time.Second); len(listed) != 0 {
			t.Errorf("got %q", listed)
		}
		a.path = "/spec"
		if listed := a.visit(time.Minute); len(listed) != 1 {
			t.Errorf("got %q", listed)
		}
	})
}

func TestGuessesThatKeepFailingCountAsMissingWithin30Seconds(t *testing.T) {
	unavailable := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }
	for name, fail := range map[string]http.HandlerFunc{"500": failAfter(0), "slow 500": failAfter(time.Second), "hanging": hang, "503": unavailable} {
		for _, suffix := range []string{"", ".json", "/openapi.json"} {
			synctest.Test(t, func(t *testing.T) {
				a := newApp(t, "", withHome(func(w http.ResponseWriter, r *http.Request) {
					if strings.HasSuffix(r.URL.Path, suffix) {
						fail(w, r)
					} else {
						http.NotFound(w, r)
					}
				}))
				a.visit(29 * time.Second)
				for range 20 {
					if !a.state.Status().Complete {
						t.Fatalf("%s at *%s: the result is partial", name, suffix)
					}
					a.visit(10 * time.Second)
				}
				time.Sleep(time.Hour) // Let the search end.
			})
		}
	}
}

func TestCostlyGuessesAreMadeOneAtATimeWithPauses(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusInternalServerError} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var starts []time.Time
			a := newApp(t, "", withHome(func(w http.ResponseWriter, _ *http.Request) {
				mu.Lock()
				starts = append(starts, time.Now())
				mu.Unlock()
				time.Sleep(time.Second)
				w.WriteHeader(status)
			}))
			a.visit(5 * time.Minute)
			if len(starts) < 25 {
				t.Fatalf("there were %d guesses", len(starts))
			}
			for i := 1; i < len(starts); i++ {
				// The two requests of an MCP handshake count as one guess.
				if gap := starts[i].Sub(starts[i-1]); gap < time.Second {
					t.Errorf("status %d: request %d came %v after the one before", status, i, gap)
				}
			}
			if busy, all := time.Duration(len(starts))*time.Second, starts[len(starts)-1].Sub(starts[0]); busy > all*2/3 {
				t.Errorf("status %d: the app was busy for %v of %v", status, busy, all)
			}
		})
	}
}

func TestADocumentThatIsBrokenAtFirstIsFoundSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t, "", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/openapi.json" {
				failAfter(0)(w, r)
			} else {
				http.NotFound(w, r)
			}
		})
		a.visit(30 * time.Second)
		a.path = "/openapi.json"
		if listed := a.visit(time.Minute); len(listed) != 1 {
			t.Errorf("got %q", listed)
		}
	})
}

func TestHandlersThatNeverReturnAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		a := newApp(t, "/openapi.json", func(w http.ResponseWriter, r *http.Request) {
			<-release
			http.NotFound(w, r)
		})
		a.visit(3 * time.Hour)
		const maxAbandoned = 32 // the limit of routes.AnonymousClient
		if n := a.abandoned.Load(); n < maxAbandoned || n >= maxAbandoned+4 {
			t.Errorf("%d handlers were abandoned", n)
		}
		close(release)
		if listed := a.visit(2 * time.Minute); len(listed) != 1 || a.abandoned.Load() != 0 || a.state.Status().Err != nil {
			t.Errorf("got %q, with %d abandoned", listed, a.abandoned.Load())
		}
	})
}

func TestAnInvalidationStartsANewSearch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t, "", http.NotFound)
		a.visit(time.Second)
		a.path = "/openapi.json"
		a.state.Invalidate()
		if listed := a.visit(time.Second); len(listed) != 1 {
			t.Errorf("got %q", listed)
		}
	})
}
