package announce

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/internal/web"
)

var testRegistry = Registry{URL: &url.URL{Scheme: "https", Host: "registry.test"}, Header: http.Header{"Authorization": {"Bearer open-sesame"}}}

// world is a configuration's sites and a registry, in memory.
type world struct {
	mu sync.Mutex
	// etags has each listed host's ETag, or "gone", "slow", "failing" or "partial".
	etags  map[string]string
	answer func(w http.ResponseWriter, domain string)
	sent   []string
}

func newWorld(hosts ...string) *world {
	w := &world{etags: map[string]string{}}
	for _, host := range hosts {
		w.etags[host] = "1"
	}
	return w
}

func (w *world) change(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) set(host, etag string) { w.change(func() { w.etags[host] = etag }) }

func (w *world) answerWith(status int) {
	w.change(func() { w.answer = func(w http.ResponseWriter, _ string) { w.WriteHeader(status) } })
}

func (w *world) hosts(context.Context) (hosts []string, _ error) {
	w.change(func() { hosts = slices.Collect(maps.Keys(w.etags)) })
	return hosts, nil
}

func (w *world) look(ctx context.Context, host string) observation {
	seen := observation{state: serving, registry: testRegistry, origin: web.Origin{Host: host, HTTPS: true}}
	w.change(func() { seen.etag = w.etags[host] })
	switch seen.etag {
	case "", "gone":
		seen.state = gone
	case "slow":
		if seen.etag = "1"; !web.Sleep(ctx, time.Second) {
			seen.state = gone
		}
	case "failing":
		seen.state = unknown
	case "partial":
		seen.partial = true
	}
	return seen
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	domain, recorder := gjson.GetBytes(body, "domain").Str, httptest.NewRecorder()
	w.change(func() {
		if w.sent = append(w.sent, domain); w.answer != nil {
			w.answer(recorder, domain)
		}
	})
	return recorder.Result(), err
}

// start runs a server's announcer until the test ends, or stop is called.
func (w *world) start(t *testing.T, storage *storagetest.Storage, server string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	a := &announcer{sites: w, records: newRecords(storage, testRegistry), transport: w, server: server, log: zap.NewNop()}
	running.Go(func() { a.run(ctx) })
	t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

// after returns the domains that are sent until d has passed.
func (w *world) after(d time.Duration) (sent []string) {
	time.Sleep(d)
	w.change(func() { sent, w.sent = w.sent, nil })
	return sent
}

func (w *world) expect(t *testing.T, d time.Duration, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, w.after(d)); diff != "" {
		t.Errorf("sent within %s (-want +got):\n%s", d, diff)
	}
}

func TestASiteIsAnnouncedWhenItComesChangesAndGoes(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, storage *storagetest.Storage) {
		w := newWorld("a.test")
		w.set("private.test", "gone")
		w.answerWith(http.StatusAccepted)
		w.start(t, storage, "one")
		w.expect(t, 2*time.Second, "a.test")
		w.set("a.test", "2")
		w.expect(t, 59*time.Minute)
		w.expect(t, 2*time.Minute, "a.test")
		w.set("a.test", "failing")
		w.expect(t, 3*time.Hour)
		w.set("a.test", "gone")
		w.answerWith(http.StatusUnprocessableEntity)
		w.expect(t, 5*time.Hour, "a.test")
		if left := storage.Values(); len(left) > 0 {
			t.Errorf("the storage still has %v", left)
		}
	})
}

func TestRestartsAndOtherServersRepeatNothing(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, storage *storagetest.Storage) {
		w, elsewhere := newWorld("a.test", "b.test"), newWorld()
		elsewhere.set("a.test", "gone")
		stop := w.start(t, storage, "one")
		w.expect(t, time.Minute, "a.test", "b.test")
		stopSecond := w.start(t, storage, "two")
		elsewhere.start(t, storage, "three")
		w.expect(t, 2*time.Hour)
		stopSecond()
		stop()

		w.set("a.test", "partial")
		w.change(func() { delete(w.etags, "b.test") })
		w.start(t, storage, "one")
		w.expect(t, 30*time.Minute, "b.test")
		w.set("a.test", "1")
		w.expect(t, 3*time.Hour)
		elsewhere.expect(t, 0)
	})
}

func TestASlowLookIsNotTakenForASiteThatHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, storage := newWorld("a.test"), storagetest.New(storagetest.Plain)
		stop := w.start(t, storage, "one")
		w.expect(t, 2*time.Hour, "a.test")
		stop()
		w.set("a.test", "slow")
		w.start(t, storage, "one")
		w.expect(t, 2*time.Hour)
	})
}

func TestRetriesComeSoonAndThenRarely(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, storage *storagetest.Storage) {
		w := newWorld("a.test")
		w.answerWith(http.StatusUnprocessableEntity)
		w.start(t, storage, "one")
		w.expect(t, 20*time.Second, "a.test", "a.test", "a.test")
		if n := len(w.after(24 * time.Hour)); n < 10 || n > 15 {
			t.Errorf("%d retries in a day", n)
		}
		w.set("a.test", "gone") // It was never listed, so it is not named again.
		w.expect(t, 24*time.Hour)
	})
}

func TestAFailingStorageCausesNoFlood(t *testing.T) {
	storagetest.Each(t, func(t *testing.T, storage *storagetest.Storage) {
		down := func(context.Context, string, string) error { return storagetest.ErrDown }
		w := newWorld("a.test", "b.test")
		storage.Fail(down)
		w.start(t, storage, "one")
		w.expect(t, time.Hour)
		w.change(func() { w.answer = func(http.ResponseWriter, string) { storage.Fail(failing("Store")) } })
		storage.Fail(nil)
		first := w.after(time.Hour)
		w.answerWith(http.StatusOK)
		storage.Fail(nil)
		if all := slices.Sorted(slices.Values(append(first, w.after(3*time.Hour)...))); len(first) != 1 || fmt.Sprint(all) != "[a.test b.test]" {
			t.Errorf("sent %v during the outage, and %v in all", first, all)
		}
	})
}

func failing(operation string) storagetest.Fault {
	return func(_ context.Context, called, _ string) error {
		if called == operation {
			return storagetest.ErrDown
		}
		return nil
	}
}

func TestTenantsGetThroughAtTheRateOfTheRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tenants, perHour = 2000, 600
		w, storage := newWorld(), storagetest.New(storagetest.Plain)
		for i := range tenants {
			w.etags[fmt.Sprintf("t%d.test", i)] = "1"
		}
		start, used, accepted, refused := time.Now(), map[time.Duration]int{}, map[string]int{}, 0
		w.answer = func(w http.ResponseWriter, domain string) {
			hour := time.Since(start).Truncate(time.Hour)
			if used[hour]++; used[hour] <= perHour {
				accepted[domain]++
				return
			}
			refused++
			w.Header().Set("Retry-After", fmt.Sprint(int((hour+time.Hour-time.Since(start)).Seconds())+1))
			w.WriteHeader(http.StatusTooManyRequests)
		}
		w.start(t, storage, "one")
		w.start(t, storage, "two")
		if sent := len(w.after(3*time.Hour + time.Minute)); len(accepted) != tenants || refused != 3 || sent != tenants+refused {
			t.Errorf("%d requests, of which %d were refused, for %d tenants", sent, refused, len(accepted))
		}
	})
}

func TestARegistryThatIsDownGetsFewRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		for i := range 200 {
			w.etags[fmt.Sprintf("t%d.test", i)] = "1"
		}
		w.answerWith(http.StatusServiceUnavailable)
		w.start(t, storagetest.New(storagetest.Plain), "one")
		if n := len(w.after(time.Hour)); n > 12 {
			t.Errorf("%d requests in an hour", n)
		}
		w.answerWith(http.StatusOK)
		if n := len(w.after(16 * time.Minute)); n != 200 {
			t.Errorf("%d requests once it is back", n)
		}
	})
}

func TestARegistryThatFailsForEverySiteIsNotFlooded(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusNotFound, http.StatusInternalServerError, http.StatusGatewayTimeout} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld()
			for i := range 200 {
				w.etags[fmt.Sprintf("t%d.test", i)] = "1"
			}
			w.answerWith(status)
			w.start(t, storagetest.New(storagetest.Plain), "one")
			if n := len(w.after(time.Minute)); n > 22 {
				t.Errorf("%d requests in a minute of status %d", n, status)
			}
			w.answerWith(http.StatusOK)
			if n := len(w.after(time.Minute)); n != 200 {
				t.Errorf("%d requests once status %d has ended", n, status)
			}
		})
	}
}

func TestAnAnswerIsKeptShortAndWithoutTheHeader(t *testing.T) {
	finding := `{"code": "c", "severity": "fatal", "message": "` + strings.Repeat("x", 295) + `open-sesame"},`
	message, findings := readAnswer([]byte(`{"error": "bad key open-sesame\u001b[2J", "findings": [`+strings.Repeat(finding, 99)+`1]}`), testRegistry.Header)
	if message != "bad key xxxxxxxxxxx [2J" || len(findings) != maxFindings || findings[0].Message != strings.Repeat("x", 300) {
		t.Errorf("got %q and %v", message, findings)
	}
}

func TestAnAnswerRepeatsNoFormOfAHeader(t *testing.T) {
	sent := http.Header{"Authorization": {"Basic YW5uOmh1bnRlcjI="}, "X-Partner": {"ab/cd"}, "X-Id": {"v1 12345678 a"}}
	for _, secret := range []string{"hunter2", "ab/cd", "ab%2Fcd", "12345678"} {
		if message, _ := readAnswer([]byte(`{"error": "bad `+secret+`"}`), sent); message != "bad "+strings.Repeat("x", len(secret)) {
			t.Errorf("%s gives %q", secret, message)
		}
	}
}
