package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// controlPlane starts a mock control plane, and returns it with a configuration that reads
// tenants from it.
func controlPlane(t *testing.T, handler http.HandlerFunc, options ...string) (*mock, testbed.Config) {
	plane := newMock(t, handler)
	return plane, testbed.Config{Site: hosting("http http://"+plane.addr+"/{host}", options...) + "reverse_proxy " + testbed.App(t, singlePageApp)}
}

func TestLastGoodCopiesAreServedWhileTheControlPlaneFails(t *testing.T) {
	healthy := files(map[string]string{"/ann.example": document("one")})
	plane, cfg := controlPlane(t, healthy, "refresh 10ms")
	c := testbed.Start(t, cfg)
	elsewhere := newMock(t, healthy)
	good := c.Manifest("ann.example").Body
	expectPassedThrough(t, c, "off.example")

	cold := 0
	for says, fault := range map[string]http.HandlerFunc{
		"status 500":   status(500),
		"status 401":   status(401),
		"status 302":   http.RedirectHandler("http://"+elsewhere.addr+"/ann.example", http.StatusFound).ServeHTTP,
		"this is HTML": singlePageApp,
		"EOF":          func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"8 MiB": func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				send(w, "application/json", strings.Repeat(" ", 1<<16))
			}
		},
	} {
		plane.set(fault)
		awaitFailure(t, c, "ann.example", says)
		testbed.Must(t, c.Load(cfg))
		equal(t, says, c.Manifest("ann.example").Body, good)
		equal(t, says, c.Get("/", "Host: ann.example").Body, tagged(smallPage))
		cold++
		expect(t, c.Manifest(fmt.Sprintf("cold%d.example", cold)), 503, "Retry-After: 30")
	}
	equal(t, "redirects followed", len(elsewhere.seen("")), 0)

	plane.set(status(500))
	awaitFailure(t, c, "off.example", "status 500")
	plane.set(files(map[string]string{"/ann.example": document("two"), "/cold1.example": document("new")}))
	await(t, c, "ann.example", "two")
	await(t, c, "cold1.example", "new")
}

func TestAHostKnownToBeOffStaysOffInAnOutage(t *testing.T) {
	plane, cfg := controlPlane(t, status(404), "refresh 10ms")
	c := testbed.Start(t, cfg)
	expectPassedThrough(t, c, "off.example")
	plane.set(status(503))
	awaitFailure(t, c, "off.example", "status 503")
	expectPassedThrough(t, c, "off.example")
}

func TestLastGoodCopiesAreServedWhileStorageFails(t *testing.T) {
	storage := t.TempDir()
	path := testbed.WriteFile(t, storage, "ard/tenants/ann.example.json", document("one"))
	cfg := testbed.Config{Storage: storage, Site: hosting("storage", "refresh 10ms")}
	c := testbed.Start(t, cfg)
	equal(t, "at first", c.Manifest("ann.example").Names(), "one")

	// Replace the file with a symlink to itself, so that reading it fails with an error
	// other than "not found".
	testbed.Must(t, os.Symlink(path, path+".loop"))
	testbed.Must(t, os.Rename(path+".loop", path))
	awaitFailure(t, c, "ann.example", "source-unreadable")
	testbed.Must(t, c.Load(cfg))
	equal(t, "after a reload", c.Manifest("ann.example").Names(), "one")
}

// The control plane answers nothing here until the pages have arrived.
func TestPagesNeverWaitAndColdRequestsShareARead(t *testing.T) {
	answer := make(chan struct{})
	plane, cfg := controlPlane(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-answer:
			send(w, "application/json", document("one"))
		case <-r.Context().Done():
		}
	})
	c := testbed.Start(t, cfg)
	together(20, func(int) { equal(t, "a cold page", c.Get("/", "Host: ann.example").Body, smallPage) })
	together(51, func(i int) {
		if i == 50 {
			close(answer)
		} else {
			equal(t, "a cold manifest", c.Manifest(fmt.Sprint("ann.example:", 1000+i)).Names(), "one")
		}
	})
	equal(t, "reads", len(plane.seen("")), 1)
	equal(t, "a warm page", c.Get("/", "Host: ann.example").Body, tagged(smallPage))
}

func TestAnOldCopyIsRefreshedBeforeItIsServed(t *testing.T) {
	plane, cfg := controlPlane(t, files(map[string]string{"/ann.example": document("one")}), "refresh 10ms")
	c := testbed.Start(t, cfg)
	c.Manifest("ann.example")
	plane.set(files(map[string]string{"/ann.example": document("two")}))
	time.Sleep(25 * time.Millisecond)
	equal(t, "past twice refresh", c.Manifest("ann.example").Names(), "two")

	plane.set(hang)
	time.Sleep(25 * time.Millisecond)
	together(2, func(i int) {
		if i == 0 {
			equal(t, "when the wait runs out", c.Manifest("ann.example").Names(), "two")
		} else {
			expect(t, c.Manifest("cold.example"), 503)
		}
	})
}

func TestAFloodOfHostNames(t *testing.T) {
	var reads gauge
	var current atomic.Value
	current.Store(document("one"))
	_, cfg := controlPlane(t, func(w http.ResponseWriter, r *http.Request) {
		defer reads.enter()()
		if r.URL.Path == "/ann.example" {
			send(w, "application/json", current.Load().(string))
		} else {
			hang(w, r)
		}
	}, "refresh 10ms")
	c := testbed.Start(t, cfg)
	c.Manifest("ann.example")

	impatient, giveUp := context.WithCancel(t.Context())
	together(101, func(i int) {
		if i < 100 {
			equal(t, "a made-up host's page", c.Get("/", fmt.Sprintf("Host: p%d.example", i)).Body, smallPage)
			if resp, err := c.Open(impatient, "GET", ardPath, "", fmt.Sprintf("Host: m%d.example", i)); err == nil {
				_ = resp.Body.Close()
			}
			return
		}
		defer giveUp()
		if !testbed.Within(func() bool { return reads.now.Load() >= 24 }) {
			t.Error("the flood never filled its slots")
		}
		current.Store(document("two"))
		time.Sleep(25 * time.Millisecond)
		equal(t, "a real site during the flood", c.Manifest("ann.example").Names(), "two")
	})
	if reads.peak.Load() > 32 {
		t.Errorf("%d reads were under way at once", reads.peak.Load())
	}
}

// ownGoroutines returns the stacks of the goroutines that are in the module's code.
func ownGoroutines() (own []string) {
	buf := make([]byte, 16<<20)
	for stack := range strings.SplitSeq(string(buf[:runtime.Stack(buf, true)]), "\n\n") {
		for _, mark := range []string{"caddy-ard/internal/publish/site", "caddy-ard/internal/publish/source", "caddy-ard/internal/publish/discover", "caddy-ard/internal/publish/inject", "caddy-ard/tenant"} {
			if strings.Contains(stack, mark) {
				own = append(own, stack)
			}
		}
	}
	return own
}

func TestNoGoroutineOutlivesItsConfiguration(t *testing.T) {
	stuck := newMock(t, hang)
	c := testbed.Start(t, testbed.Config{Sites: fmt.Sprintf(`http://a.example:$PORT {
		%s
	}
	http://b.example:$PORT {
		ard discover
		respond / home
		reverse_proxy %s
	}`, hosting("http http://"+stuck.addr+"/{host}"), stuck.addr)})
	c.Get("/", "Host: a.example")
	c.Get("/", "Host: b.example")
	testbed.Eventually(t, "reads are under way", func() bool { return len(stuck.seen("")) >= 2 })
	equal(t, "there are goroutines", len(ownGoroutines()) > 0, true)

	testbed.Must(t, caddy.Stop())
	for _, r := range stuck.seen("") {
		testbed.Eventually(t, "the read is cancelled", func() bool { return r.Context().Err() != nil })
	}
	testbed.Eventually(t, "they have ended", func() bool { return len(ownGoroutines()) == 0 })
}
