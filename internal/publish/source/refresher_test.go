package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
)

var errDown = errors.New("the source is down")

// fixture is a refresher with a source that a test controls. It must be used
// inside a synctest bubble.
type fixture struct {
	*Refresher[string]
	t      *testing.T
	unload context.CancelFunc
	named  bool

	mu     sync.Mutex
	source Func
	calls  []call
}

type call struct {
	Request
	at time.Time
}

func newFixture(t *testing.T, source Func) *fixture {
	f := &fixture{t: t, source: source}
	f.Refresher = &Refresher[string]{Policy: Policy{Refresh: 10 * time.Minute}, Epoch: 1, Parse: func(_ string, body []byte) (string, error) {
		switch text := string(body); {
		case text == "panic":
			panic("a bug")
		case strings.HasPrefix(text, "broken"):
			return "", errors.New(text)
		case strings.HasPrefix(text, "faulty"):
			return text, ErrLastResort
		default:
			return text, nil
		}
	}}
	f.Context, f.unload = context.WithCancel(t.Context())
	return f
}

// reloaded returns the fixture of the next configuration.
func (f *fixture) reloaded(source Func) *fixture {
	next := newFixture(f.t, source)
	next.Policy, next.Epoch, next.Limiter, next.Store = f.Policy, f.Epoch+1, f.Limiter, f.Store
	return next
}

func (f *fixture) Read(ctx context.Context, req Request) (Result, error) {
	f.mu.Lock()
	f.calls = append(f.calls, call{req, time.Now()})
	source := f.source
	f.mu.Unlock()
	return source(ctx, req)
}

func (f *fixture) set(source Func) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.source = source
}

func (f *fixture) recordedCalls() []call {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

func (f *fixture) get(host string, s *State[string], mayWait bool) Status[string] {
	return f.Get(NewCaller(f.t.Context(), mayWait), s, func() Job[string] { return Job[string]{Host: host, Source: f, Named: f.named} })
}

func (f *fixture) manifest(s *State[string]) string { return valueOf(f.get("a.example", s, true)) }
func (f *fixture) page(s *State[string]) string     { return valueOf(f.get("a.example", s, false)) }

// visit views a page of each host every 100 ms, for a while.
func (f *fixture) visit(states []State[string], d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		for i := range states {
			f.get(fmt.Sprint(i), &states[i], false)
			synctest.Wait()
		}
	}
}

func valueOf(s Status[string]) string {
	return s.Copy.Value
}

func returning(body string) Func {
	return func(context.Context, Request) (Result, error) {
		if body == "" {
			return Result{Outcome: Absent}, nil
		}
		return Result{Outcome: Found, Body: []byte(body), Version: "v-" + body[:1]}, nil
	}
}

func failing(err error) Func {
	return func(context.Context, Request) (Result, error) { return Result{}, err }
}

// delayed answers after d, and ignores its context as a careless source would.
func delayed(d time.Duration, then Func) Func {
	return func(ctx context.Context, req Request) (Result, error) {
		time.Sleep(d)
		return then(ctx, req)
	}
}

func hangs(ctx context.Context, _ Request) (Result, error) {
	<-ctx.Done()
	return Result{}, ctx.Err()
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.200v, want %.200v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestCallersShareOneReadAndPagesDoNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s, start := newFixture(t, delayed(time.Second, returning("one"))), new(State[string]), time.Now()
		equal(t, "a page", f.page(s), "")
		equal(t, "its wait", time.Since(start), 0)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { equal(t, "a manifest", f.manifest(s), "one") })
		}
		callers.Wait()
		equal(t, "reads", len(f.recordedCalls()), 1)
	})
}

func TestWhenAManifestWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFixture(t, returning("one")), new(State[string])
		f.manifest(s)
		f.set(delayed(time.Second, returning("two")))
		time.Sleep(f.Refresh - time.Second)
		f.manifest(s)
		equal(t, "reads before the refresh", len(f.recordedCalls()), 1)

		time.Sleep(2 * time.Second)
		equal(t, "a copy that is just due", f.manifest(s), "one")
		equal(t, "the version passed back", f.recordedCalls()[1].Version, "v-o")
		time.Sleep(3 * f.Refresh)
		f.set(delayed(time.Second, returning("three")))
		equal(t, "an outdated copy", f.manifest(s), "three")

		time.Sleep(3 * f.Refresh)
		f.set(hangs)
		start := time.Now()
		equal(t, "a source that hangs", f.manifest(s), "three")
		equal(t, "the wait", time.Since(start), MaxWait)
	})
}

func TestBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, states := newFixture(t, failing(errDown)), make([]State[string], 1)
		f.visit(states, 4*time.Minute)
		var gaps []time.Duration
		calls := f.recordedCalls()
		for i := 1; i < len(calls); i++ {
			gaps = append(gaps, calls[i].at.Sub(calls[i-1].at))
		}
		equal(t, "gaps", fmt.Sprint(gaps), "[1s 2s 4s 8s 16s 32s 1m0s 1m0s]")

		f.set(returning("one"))
		f.visit(states, time.Minute)
		f.set(failing(errDown))
		before := len(f.recordedCalls())
		time.Sleep(f.Refresh)
		f.visit(states, 1500*time.Millisecond)
		equal(t, "reads once a success has reset it", len(f.recordedCalls())-before, 2)
		equal(t, "the last good copy", f.page(&states[0]), "one")
	})
}

func TestRetryAfter(t *testing.T) {
	for name, tc := range map[string]struct {
		hosts, busy int
		retryAfter  time.Duration
		quietFor    time.Duration
		reads       int
	}{
		"one host":            {1, 1, 3 * time.Minute, 3 * time.Minute, 1},
		"ten minutes at most": {1, 1, 24 * time.Hour, 10 * time.Minute, 1},
		"two among others":    {30, 2, time.Minute, time.Minute, 30},
		"all hosts":           {30, 30, time.Minute, time.Minute, busyHostsToPause},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, func(ctx context.Context, req Request) (Result, error) {
					if i, _ := strconv.Atoi(req.Host); i < tc.busy {
						return Result{}, web.BusyError{Status: 429, RetryAfter: tc.retryAfter}
					}
					return returning("one")(ctx, req)
				})
				states := make([]State[string], tc.hosts)
				f.visit(states, tc.quietFor)
				equal(t, "reads", len(f.recordedCalls()), tc.reads)
				f.set(returning("one"))
				f.visit(states, time.Second)
				for i := range states {
					equal(t, "afterwards", valueOf(states[i].Status()), "one")
				}
			})
		})
	}
}

func TestAReloadEndsRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFixture(t, failing(web.BusyError{Status: 503, RetryAfter: time.Hour})), new(State[string])
		f.manifest(s)
		equal(t, "after a reload", f.reloaded(returning("one")).manifest(s), "one")
	})
}

func TestRefusedDocuments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFixture(t, nil), new(State[string])
		for _, step := range []struct{ body, want, err string }{
			{"broken 1", "", "broken 1"},
			{"faulty 1", "faulty 1", ""},
			{"faulty 2", "faulty 2", ""},
			{"good", "good", ""},
			{"faulty 3", "good", ErrLastResort.Error()},
			{"broken 2", "good", "broken 2"},
			{"broken 2", "good", "broken 2"},
			{"panic", "good", "reading the document panicked: a bug"},
			{"good", "good", ""},
			{"", "", ""},
		} {
			f.set(returning(step.body))
			s.Invalidate()
			status := f.get("a.example", s, true)
			equal(t, step.body, valueOf(status), step.want)
			equal(t, step.body, cmp.Or(status.Err, errors.New("")).Error(), step.err)
		}
	})
}

func TestInvalidationDuringARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFixture(t, delayed(2*time.Second, returning("old"))), new(State[string])
		var waiter sync.WaitGroup
		waiter.Go(func() { equal(t, "a caller of the first read", f.manifest(s), "new") })
		time.Sleep(time.Second)
		f.set(returning("new"))
		s.Invalidate()
		equal(t, "at once", f.manifest(s), "new")
		waiter.Wait()
		equal(t, "after the first read has ended", f.page(s), "new")
	})
}

func TestAReloadDuringARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, s := newFixture(t, delayed(2*time.Second, returning("public"))), new(State[string])
		old.ExpiresOnReload = true
		old.page(s)
		time.Sleep(time.Second)
		next := old.reloaded(returning(""))
		equal(t, "the new configuration", next.manifest(s), "")
		time.Sleep(2 * time.Second)
		equal(t, "after the old read has ended", next.page(s), "")

		time.Sleep(time.Hour)
		old.unload()
		equal(t, "a request that outlives its configuration", old.manifest(s), "public")
		equal(t, "what that has stored", valueOf(s.Status()), "")
	})
}

func TestOnlySomeCopiesExpireOnReload(t *testing.T) {
	for expires, want := range map[bool]string{false: "one", true: "two"} {
		synctest.Test(t, func(t *testing.T) {
			f, s := newFixture(t, returning("one")), new(State[string])
			f.ExpiresOnReload = expires
			f.manifest(s)
			equal(t, "after a reload", f.reloaded(returning("two")).manifest(s), want)
		})
	}
}

func TestRevalidateStartsNoRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFixture(t, returning("one")), new(State[string])
		f.Local, f.Limiter = true, NewLimiter(testLimits)
		f.manifest(s)
		for _, step := range []struct {
			current string
			reads   int
		}{{"v-o", 1}, {"v-t", 2}} {
			time.Sleep(f.Refresh)
			f.Revalidate(NewCaller(t.Context(), true), s, "a.example", func(_, version string) bool { return version == step.current })
			f.manifest(s)
			equal(t, "reads when the current version is "+step.current, len(f.recordedCalls()), step.reads)
		}
	})
}

// step is a Progress that asks for another read at a time.
type step struct {
	at      time.Time
	unasked bool
}

func (s step) Complete() bool          { return !s.unasked }
func (s step) ConfirmedAt() time.Time  { return time.Time{} }
func (s step) Next() (time.Time, bool) { return s.at, s.unasked }
func (s step) MemorySize() int         { return 0 }

func TestASourceMayKeepItsOwnSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(_ context.Context, req Request) (Result, error) {
			return Result{Outcome: Absent, Progress: step{time.Now().Add(time.Second), req.Progress == nil}}, nil
		})
		s := new(State[string])
		f.page(s)
		time.Sleep(time.Minute)
		calls := f.recordedCalls()
		equal(t, "reads without a further request", len(calls), 2)
		equal(t, "the pause", calls[1].at.Sub(calls[0].at), time.Second)
		f.manifest(s)
		equal(t, "reads after a request", len(f.recordedCalls()), 3)
	})
}

// gauge counts the calls that are in progress.
type gauge struct{ now, peak, total atomic.Int32 }

func (g *gauge) during(work func()) {
	g.total.Add(1)
	n := g.now.Add(1)
	defer g.now.Add(-1)
	for peak := g.peak.Load(); n > peak && !g.peak.CompareAndSwap(peak, n); {
		peak = g.peak.Load()
	}
	work()
}

// scanning returns a source that makes 20 requests of 10 ms.
func scanning(g *gauge) Func {
	return func(ctx context.Context, _ Request) (Result, error) {
		Parallel(ctx, slices.Repeat([]func(){func() {
			if WaitForRateLimit(ctx) == nil {
				g.during(func() { time.Sleep(10 * time.Millisecond) })
			}
		}}, 20))
		return Result{Outcome: Absent}, nil
	}
}

var testLimits = Limits{Total: 32, Named: 28, BestEffort: 20, Unknown: 12, UnknownRate: 50, UnknownBurst: 500}

func TestConcurrentReadsAreLimited(t *testing.T) {
	for hosts, want := range map[int]int32{1: maxParallel, 200: 28} {
		synctest.Test(t, func(t *testing.T) {
			var g gauge
			f := newFixture(t, scanning(&g))
			f.Limiter, f.named = NewLimiter(testLimits), true
			f.visit(make([]State[string], hosts), time.Millisecond)
			time.Sleep(time.Minute)
			equal(t, "peak", g.peak.Load(), want)
			equal(t, "requests", g.total.Load(), int32(20*hosts))
		})
	}
}

func TestMadeUpHostsAreRateLimitedAndDelayNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gauge
		flood := newFixture(t, scanning(&g))
		flood.Limiter = NewLimiter(testLimits)
		start := time.Now()
		for i := range 10_000 {
			flood.get(fmt.Sprint(i), new(State[string]), false)
			time.Sleep(time.Millisecond)
		}
		synctest.Wait()
		if n, most := g.total.Load(), int32(500+50*time.Since(start)/time.Second); n > most || n < most-50 {
			t.Errorf("%d requests, want just under %d", n, most)
		}
		if pending := flood.Limiter.pending.Load(); pending > 1024 {
			t.Errorf("%d reads are pending", pending)
		}

		named := flood.reloaded(scanning(new(gauge)))
		named.named, start = true, time.Now()
		equal(t, "a named host is read", named.get("named", new(State[string]), true).Complete, true)
		if waited := time.Since(start); waited > 200*time.Millisecond {
			t.Errorf("a named host waited %s", waited)
		}
		time.Sleep(time.Minute)
		equal(t, "reads left after the flood", flood.Limiter.pending.Load(), 0)
	})
}

func TestLargeDocumentsAreReadOneAtATimeAndDelayNoSmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var parsing gauge
		f := newFixture(t, func(ctx context.Context, req Request) (Result, error) {
			text := req.Host
			if text != "small" {
				text += strings.Repeat(" ", web.LargeSize)
			}
			body, err := web.ReadAll(ctx, strings.NewReader(text), -1, 2*web.LargeSize)
			if err != nil {
				return Result{}, err
			}
			return Result{Outcome: Found, Body: body}, nil
		})
		f.Limiter = NewLimiter(Limits{Total: 4, Named: 4, BestEffort: 4, Unknown: 4})
		f.Parse = func(host string, body []byte) (string, error) {
			if len(body) >= web.LargeSize {
				parsing.during(func() { time.Sleep(time.Second) })
			}
			return host, nil
		}
		states := make([]State[string], 10)
		f.visit(states, time.Millisecond)
		start := time.Now()
		equal(t, "a small document", valueOf(f.get("small", new(State[string]), true)), "small")
		equal(t, "its wait", time.Since(start), 0)

		time.Sleep(11 * time.Second)
		for i := range states {
			equal(t, "a large document", valueOf(states[i].Status()), fmt.Sprint(i))
		}
		equal(t, "large documents at once", parsing.peak.Load(), 1)
	})
}

func TestAPanicInParallelIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(ctx context.Context, _ Request) (Result, error) {
			Parallel(ctx, slices.Repeat([]func(){func() { panic("a bug") }}, 4))
			return Result{Outcome: Absent}, nil
		})
		f.Limiter = NewLimiter(testLimits)
		equal(t, "error", fmt.Sprint(f.get("a", new(State[string]), true).Err), "reading the document panicked: a bug")
	})
}

func TestARolledBackReloadLeavesNoTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFixture(t, returning("one")), new(State[string])
		f.ExpiresOnReload = true
		failed := f.reloaded(returning("two"))
		failed.manifest(s)
		failed.unload()
		time.Sleep(time.Hour)
		for range 3 {
			equal(t, "served", f.manifest(s), "one")
		}
		equal(t, "reads", len(f.recordedCalls()), 1)
	})
}

func TestAnExpiredCopyIsReadDespiteOtherHosts(t *testing.T) {
	for name, others := range map[string]Func{"busy": failing(web.BusyError{Status: 503, RetryAfter: time.Hour}), "hanging": hangs} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, s := newFixture(t, returning("public")), new(State[string])
				f.ExpiresOnReload, f.Limiter = true, NewLimiter(testLimits)
				f.manifest(s)
				next := f.reloaded(others)
				next.named = true
				next.visit(make([]State[string], 120), time.Millisecond)
				next.set(returning(""))
				equal(t, "after a reload that hides the document", next.manifest(s), "")
			})
		})
	}
}
