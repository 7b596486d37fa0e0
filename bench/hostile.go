package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// memoryCap is the most resident memory that the process may have, as in a container. Caddy sets
// Go's limit to 90% of a container's, and so does GOMEMLIMIT here.
const memoryCap = 1 << 30

// hostile sends the costliest inputs that the limits allow to a registry whose process is capped,
// while it times a neighbouring site and a plain search. It then restarts the process.
func (b *bench) hostile(ctx context.Context) error {
	web := httptest.NewServer(http.HandlerFunc(serveHostile))
	defer web.Close()
	defer web.CloseClientConnections()
	h := &hostileRun{bench: b, web: web.URL}
	h.listed = h.origin("plain")
	if err := errors.Join(b.write("hostile.txt", h.listed), h.startCapped(ctx)); err != nil {
		return err
	}
	defer func() { h.stop() }()

	fmt.Println("\n| Input | Result | Neighbour's median | Longest plain search |\n|---|---|--:|--:|")
	for _, row := range []struct {
		name string
		send func(context.Context) (string, error)
	}{
		{"None", func(context.Context) (string, error) { time.Sleep(2 * time.Second); return "", nil }},
		{"8 MB of entries with invented members", h.submitOne("members")},
		{"8 MB of entries with a huge vocabulary", h.submitOne("words")},
		{"13 submissions of 8 entries of 1 MB, and one of 1,000 entries", h.submitMany},
		{"4 clients that ask for 100 entries of 1 MB, by each route", h.largeReplies},
		{"A filter with 7,900 values, and a key of 30,000 segments", h.longFilters},
		{"50 `/explore` requests at once, with 16 free-text facets", h.manyFacets},
		{"100 listed URLs on a hanging host", h.hanging(100, func(i int) string { return fmt.Sprintf("%s/%d.json", h.origin("hang"), i) })},
		{"300 hanging hosts", h.hanging(300, func(i int) string { return h.origin(fmt.Sprint("hang", i)) })},
		{"Submissions of 8 MB, 8 at once, until one is refused", h.submitUntilRefused},
	} {
		if err := h.measure(ctx, row.name, row.send); err != nil {
			h.stop()
			_, crash, _ := strings.Cut(h.log.String(), "fatal error")
			return fmt.Errorf("%s: %w\n%.5000s", row.name, err, crash)
		}
	}

	entries, peak := h.entries.Load()+3, h.peakMegabytes() // The three are the listed sites'.
	h.stop()
	began := time.Now()
	var err error
	if h.server, err = b.restart(ctx, h.server); err != nil {
		return err
	}
	if err := h.awaitEntries(ctx, int(entries)); err != nil {
		return err
	}
	fmt.Printf("| A restart | all %s entries after %.1f s; %.0f MB resident at the peak, and %.0f MB before | | |\n",
		thousands(float64(entries)), time.Since(began).Seconds(), h.peakMegabytes(), peak)
	if max(peak, h.peakMegabytes()) > memoryCap/1e6 {
		return errors.New("the process has passed its cap, for which a container would have killed it")
	}
	return nil
}

type hostileRun struct {
	*bench
	*server
	// web is the URL of the server that has all the sites, and listed the text of the crawl_file.
	web, listed string
	// sites counts the submissions, and entries what they have listed.
	sites, entries atomic.Int64
	// quiet is held for reading during each request that measure times.
	quiet sync.RWMutex
}

func (h *hostileRun) startCapped(ctx context.Context) (err error) {
	h.env = []string{fmt.Sprint("GOMEMLIMIT=", memoryCap/10*9)}
	defer func() { h.env = nil }()
	h.server, err = h.caddyWith(ctx, "servers {\ntrusted_proxies static 127.0.0.1/32\n}", func(port string) string {
		return fmt.Sprintf("http://neighbour.example:%s {\nreverse_proxy %s\n}\nhttp://:%[1]s {\nard_registry {\nid hostile\ncrawl_file hostile.txt\nsubmit {\nallow 127.0.0.0/8\n}\n}\n}\n",
			port, strings.TrimPrefix(h.web, "http://"))
	})
	return err
}

// origin returns that of a site, each of which is a registered domain of its own.
func (h *hostileRun) origin(name string) string {
	return strings.Replace(h.web, "127.0.0.1", name+".localhost", 1)
}

// serveHostile serves the kind of manifest that the host's name starts with.
func serveHostile(w http.ResponseWriter, r *http.Request) {
	host, _, _ := net.SplitHostPort(r.Host)
	kind, entries, size := strings.TrimRight(strings.TrimSuffix(host, ".localhost"), "0123456789"), 8, 1_000_000
	switch {
	case kind == "hang":
		<-r.Context().Done()
		return
	case r.URL.Path != manifestPath:
		_, _ = io.WriteString(w, "hello")
		return
	case kind == "small":
		entries, size = 1000, 8000
	case kind == "plain":
		entries, size = 1, 0
	}
	text, unique := []byte(`{"entries":[`), int64(0)
	for i := range entries {
		start := len(text)
		text = fmt.Appendf(text, `{"identifier":"urn:air:%s:e%d","displayName":"%s %[2]d","type":"application/json","url":"/%[2]d","representativeQueries":["find %[3]s things","look %[3]s up"],`, host, i, kind)
		if kind != "members" {
			text = append(text, `"description":"`...)
		}
		for ; len(text)-start < size-200; unique++ {
			if word := strconv.FormatInt(unique, 36); kind == "members" {
				text = fmt.Appendf(text, `"_%s":1,`, word)
			} else if kind == "large" {
				text = append(text, "filler "...)
			} else {
				text = fmt.Appendf(text, "%s%s ", word, host[len(kind):len(host)-len(".localhost")])
			}
		}
		text = append(text, map[bool]string{true: `"last":1},`, false: `"},`}[kind == "members"]...)
	}
	_, _ = w.Write(append(text[:len(text)-1], "]}"...))
}

// measure prints a row: what send reports, and how the other requests have fared meanwhile.
func (h *hostileRun) measure(ctx context.Context, name string, send func(context.Context) (string, error)) error {
	sending, done := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	var times [2][]float64
	var errs [2]error
	for i, request := range []func() error{
		func() error { _, err := h.get(ctx, "neighbour.example", "/"); return err },
		func() error { _, err := h.search(ctx, "plain"); return err },
	} {
		watchers.Go(func() {
			for ; errs[i] == nil && (sending.Err() == nil || len(times[i]) == 0); time.Sleep(10 * time.Millisecond) {
				h.quiet.RLock()
				began := time.Now()
				errs[i] = request()
				times[i] = append(times[i], time.Since(began).Seconds()*1000)
				h.quiet.RUnlock()
			}
		})
	}
	result, err := send(ctx)
	done()
	watchers.Wait()
	if err = errors.Join(err, errs[0], errs[1]); err == nil {
		fmt.Printf("| %s | %s | %.1f ms | %.0f ms |\n", name, result, quantile(times[0], 0.5), quantile(times[1], 1))
	}
	return err
}

// quietHeap returns the live heap while no request is made. Otherwise each would take encoding/json's
// buffer from its pool and put it back, so that one which has held a large record would never be freed.
func (h *hostileRun) quietHeap(ctx context.Context) (float64, error) {
	h.quiet.Lock()
	defer h.quiet.Unlock()
	return h.liveHeap(ctx)
}

// ask returns the status and the body of a request to the registry. Each has another client address.
func (h *hostileRun) ask(ctx context.Context, path, body string) (int, []byte, error) {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	req, err := http.NewRequestWithContext(ctx, method, "http://"+h.addr+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"X-Forwarded-For": {publisherAddress(int(h.sites.Load()))},
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	return resp.StatusCode, reply, err
}
