package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// errKeywordsOnly means that a registry with embeddings has answered without them.
var errKeywordsOnly = errors.New("the search was ranked by keywords alone")

func post(ctx context.Context, url, body string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %.400s", url, resp.Status, reply)
	}
	if err == nil && resp.Header.Get("ARD-Ranking") != "" {
		err = errKeywordsOnly
	}
	return reply, err
}

type result struct {
	Identifier string
	Score      int
	// Name is set for a tool.
	Name string
}

// search asks again if the embeddings server was too slow. If that does not help, the results come with errKeywordsOnly.
func (s *server) search(ctx context.Context, text string) ([]result, error) {
	body, err := post(ctx, "http://"+s.addr+"/search", searchBody(text, "null"))
	for try := 0; errors.Is(err, errKeywordsOnly) && try < 100; try++ {
		time.Sleep(100 * time.Millisecond)
		body, err = post(ctx, "http://"+s.addr+"/search", searchBody(text, "null"))
	}
	var reply struct{ Results []result }
	if err == nil || errors.Is(err, errKeywordsOnly) {
		err = cmp.Or(json.Unmarshal(body, &reply), err)
	}
	return reply.Results, err
}

// searchBody takes the filter as JSON.
func searchBody(text, filter string) string {
	quoted, _ := json.Marshal(text) // a string always can be
	return fmt.Sprintf(`{"query":{"text":%s,"filter":%s}}`, quoted, filter)
}

func searchBodies(texts []string, filter string) (bodies []string) {
	for _, text := range texts {
		bodies = append(bodies, searchBody(text, filter))
	}
	return bodies
}

// timings is how long a server took over requests that came one at a time.
type timings struct {
	milliseconds []float64
	cpuSeconds   float64
}

func (t timings) median() float64 { return quantile(t.milliseconds, 0.5) }

func (t timings) perCPUSecond() float64 { return float64(len(t.milliseconds)) / t.cpuSeconds }

func (t timings) String() string {
	return fmt.Sprintf("median %.2f ms, 99th percentile %.1f ms; %s for each CPU second", t.median(), quantile(t.milliseconds, 0.99), thousands(t.perCPUSecond()))
}

// timeRequests sends each body, and goes round again until the time is over. Most
// replies must hold the proof.
func (s *server) timeRequests(ctx context.Context, path string, bodies []string, proof string, atLeast time.Duration) (t timings, _ error) {
	began, before, proven := time.Now(), s.cpuSeconds(), 0
	for i := 0; i < len(bodies) || time.Since(began) < atLeast; i++ {
		start := time.Now()
		reply, err := post(ctx, "http://"+s.addr+path, bodies[i%len(bodies)])
		if err != nil {
			return t, err
		}
		if t.milliseconds = append(t.milliseconds, time.Since(start).Seconds()*1000); bytes.Contains(reply, []byte(proof)) {
			proven++
		}
	}
	if t.cpuSeconds = s.cpuSeconds() - before; proven <= len(t.milliseconds)/2 {
		return t, fmt.Errorf("only %d of %d replies to %s hold %s", proven, len(t.milliseconds), path, proof)
	}
	return t, nil
}

var entriesMetric = regexp.MustCompile(`(?m)^caddy_ard_registry_entries\{\S* (\S+)`)

var lacksVectorsMetric = regexp.MustCompile(`(?m)^caddy_ard_registry_entries_without_vector\S* [1-9]`)

// progress returns how many entries the registry has, which is none if it cannot be asked.
func (s *server) progress(ctx context.Context) (entries int, lacksVectors bool) {
	var have float64
	metrics, _ := (&server{addr: s.admin}).get(ctx, s.admin, "/metrics")
	if m := entriesMetric.FindStringSubmatch(metrics); m != nil {
		have, _ = strconv.ParseFloat(m[1], 64)
	}
	return int(have), lacksVectorsMetric.MatchString(metrics)
}

// awaitEntries waits until the registry has n entries and any vectors for them, and answers a search.
func (s *server) awaitEntries(ctx context.Context, n int) error {
	var have int
	err := await(ctx, func() bool {
		var lacksVectors bool
		if have, lacksVectors = s.progress(ctx); have != n || lacksVectors {
			return false
		}
		_, err := post(ctx, "http://"+s.addr+"/search", searchBody("anything", "null"))
		return err == nil
	})
	if err != nil {
		return fmt.Errorf("the registry has %d of %d entries: %w", have, n, err)
	}
	return nil
}

func await(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	for ctx.Err() == nil && !done() {
		time.Sleep(100 * time.Millisecond)
	}
	return ctx.Err()
}
