package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

func printRow(measure, result string) {
	fmt.Printf("| %s | %s |\n", measure, result)
}

// registry prints the table of ard_registry.
func (b *bench) registry(ctx context.Context, selected *regexp.Regexp) error {
	quality, search := selected.MatchString("registry quality"), selected.MatchString("registry search")
	bleve, tenfold := selected.MatchString("registry bleve"), selected.MatchString("registry tenfold")
	if quality || search || bleve || tenfold {
		fmt.Println("\n| Measure | Result |\n|---|---|")
	}
	if quality {
		if err := b.quality(ctx); err != nil {
			return err
		}
	}
	if !search && !bleve && !tenfold {
		return nil
	}
	text := newCorpus()
	usual, err := b.measureRegistry(ctx, text, entriesPerSource, search)
	if err == nil && bleve {
		err = b.againstBleve(ctx, text, usual.search)
	}
	if err != nil || !tenfold {
		return err
	}
	large, err := b.measureRegistry(ctx, text, 10*entriesPerSource, false)
	if err == nil {
		printRow("Ten times the entries", fmt.Sprintf("%.1f times the median search, %.1f times its CPU time, %.1f times the restart, %.1f times its CPU time, %.1f times the heap",
			large.search.median()/usual.search.median(), usual.search.perCPUSecond()/large.search.perCPUSecond(),
			large.restart/usual.restart, large.restartCPU/usual.restartCPU, large.heap/usual.heap))
	}
	return err
}

const entriesPerSource = 10

func usualRequests(text *corpus) []string { return text.requests(2000, 4, 12) }

// registryCosts is what is compared between two sizes.
type registryCosts struct {
	search                    timings
	restart, restartCPU, heap float64
}

// measureRegistry crawls, restarts and searches a registry. With all, it goes on to the other rows.
func (b *bench) measureRegistry(ctx context.Context, text *corpus, perSource int, all bool) (costs registryCosts, _ error) {
	sites, err := startPublishers(b.sources, func(source, revision int) []entry { return text.entries(source, revision, perSource) })
	if err != nil {
		return costs, err
	}
	defer sites.stop()
	n := b.sources * perSource
	size := thousands(float64(n)) + " entries"
	start := func(launch func() (*server, error)) (*server, float64, error) {
		began := time.Now()
		s, err := launch()
		if err != nil {
			return nil, 0, err
		}
		if err := s.awaitEntries(ctx, n); err != nil {
			s.stop()
			return nil, 0, err
		}
		return s, time.Since(began).Seconds(), nil
	}

	s, took, err := start(func() (*server, error) { return b.caddy(ctx, sites.registry(fmt.Sprint("size-", n))) })
	if err != nil {
		return costs, err
	}
	printRow(fmt.Sprintf("Crawling %s hosts with %s", thousands(float64(b.sources)), size), fmt.Sprintf("%.1f s, and %.1f s of CPU", took, s.cpuSeconds()))
	s.stop()

	fetched := sites.bodies.Load() + sites.unchanged.Load()
	if s, costs.restart, err = start(func() (*server, error) { return b.restart(ctx, s) }); err != nil {
		return costs, err
	}
	defer s.stop()
	costs.restartCPU = s.cpuSeconds()
	printRow("A restart with "+size, fmt.Sprintf("answers after %.1f s, %.1f s of CPU and %d fetches",
		costs.restart, costs.restartCPU, sites.bodies.Load()+sites.unchanged.Load()-fetched))
	if costs.heap, err = s.liveHeap(ctx); err != nil {
		return costs, err
	}
	printRow("Live heap of the whole process, with "+size, fmt.Sprintf("%s bytes for each entry of %d bytes; %.0f MB resident at the peak",
		thousands(costs.heap/float64(n)), len(manifestOf(text.entries(0, 0, 1000)))/1000, s.peakMegabytes()))
	if costs.search, err = s.timeRequests(ctx, "/search", searchBodies(usualRequests(text), "null"), `"score"`, 3*time.Second); err != nil {
		return costs, err
	}
	printRow("A search of 4 to 12 words among "+size, costs.search.String())
	if !all {
		return costs, nil
	}
	return costs, errors.Join(otherQueries(ctx, s, text), whileSourcesChange(ctx, s, sites, text), secondRound(ctx, s, sites))
}

func otherQueries(ctx context.Context, s *server, text *corpus) error {
	explore := func(query, facets string) []string {
		return slices.Repeat([]string{`{"query":` + query + `,"resultType":{"facets":` + facets + `}}`}, 20)
	}
	const facets = `[{"field":"type"},{"field":"publisher"},{"field":"tags"}]`
	requests := usualRequests(text)
	for _, row := range []struct {
		name, path, proof string
		bodies            []string
	}{
		{"A search of 30 to 50 words", "/search", `"score"`, searchBodies(text.requests(500, 30, 50), "null")},
		{"A search filtered by `type` and `tags`", "/search", `"score"`, searchBodies(requests, `{"type":"application/mcp-server+json","tags":["the","of"]}`)},
		{"A search filtered by a member that ARD does not define", "/search", `"score"`, searchBodies(requests[:500], `{"support.region":"r7"}`)},
		{"A search filtered by a `url` that no entry has, which is looked up in each", "/search", `"results":[]`, searchBodies(requests[:100], `{"url":"https://none.example/"}`)},
		{"`/explore` of all entries by `type`, `publisher` and `tags`", "/explore", `"count"`, explore("null", facets)},
		{"The same, of those that a text finds", "/explore", `"count"`, explore(`{"text":"`+text.words[20]+" "+text.words[200]+`"}`, facets)},
		{"`/explore` of all entries by a member that ARD does not define", "/explore", `"count"`, explore("null", `[{"field":"support.region"}]`)},
		{"`/explore` of all entries by `displayName`, which is looked up in each", "/explore", `"count"`, explore("null", `[{"field":"displayName"}]`)[:5]},
	} {
		t, err := s.timeRequests(ctx, row.path, row.bodies, row.proof, 0)
		if err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
		printRow(row.name, t.String())
	}
	return nil
}

// whileSourcesChange gives 100 sources a second all new text, and has the admin API crawl each.
func whileSourcesChange(ctx context.Context, s *server, sites *publishers, text *corpus) error {
	searching, stop := context.WithCancel(ctx)
	var changes errgroup.Group
	changes.SetLimit(16) // a server that falls behind shows in the rate, and gets no backlog
	changes.Go(func() error {
		began := time.Now()
		for i := 0; searching.Err() == nil; i++ {
			source := i % len(sites.origins)
			changes.Go(func() error {
				sites.revisions[source].Add(1)
				_, err := post(ctx, "http://"+s.admin+"/ard/registry/sources/"+publisherAddress(source), "")
				return err
			})
			time.Sleep(time.Until(began.Add(time.Duration(i+1) * time.Second / 100)))
		}
		return nil
	})
	began, before := time.Now(), sites.bodies.Load()
	t, err := s.timeRequests(ctx, "/search", searchBodies(usualRequests(text), "null"), `"score"`, 5*time.Second)
	stop()
	if err = errors.Join(err, changes.Wait()); err == nil {
		printRow(fmt.Sprintf("A search while %.0f sources a second change", float64(sites.bodies.Load()-before)/time.Since(began).Seconds()), t.String())
	}
	return err
}

// secondRound shortens recrawl, so that every source is due.
func secondRound(ctx context.Context, s *server, sites *publishers) error {
	began, cpu, bodies := time.Now(), s.cpuSeconds(), sites.bodies.Load()
	if err := s.reload(ctx, strings.NewReplacer("recrawl 24h", "recrawl 10s")); err != nil {
		return err
	}
	err := await(ctx, func() bool { return sites.allAskedSince(began) })
	if err == nil {
		printRow("A second round", fmt.Sprintf("%d bodies fetched, in %.1f s and %.1f s of CPU", sites.bodies.Load()-bodies, time.Since(began).Seconds(), s.cpuSeconds()-cpu))
	}
	return err
}

// againstBleve gives the same entries and requests to the program in bench/bleve.
func (b *bench) againstBleve(ctx context.Context, text *corpus, ours timings) error {
	var lines strings.Builder
	for source := range b.sources {
		for _, e := range text.entries(source, 0, entriesPerSource) {
			_ = json.NewEncoder(&lines).Encode(e) // a Builder does not fail
		}
	}
	if err := errors.Join(b.write("entries.txt", lines.String()), b.write("requests.txt", strings.Join(usualRequests(text), "\n"))); err != nil {
		return err
	}
	var log strings.Builder
	cmd := exec.CommandContext(ctx, "go", "run", ".", filepath.Join(b.dir, "entries.txt"), filepath.Join(b.dir, "requests.txt"))
	cmd.Dir, cmd.Stderr = filepath.Join("bench", "bleve"), &log
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("running bleve: %w: %s", err, log.String())
	}
	theirs, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	if err == nil {
		printRow("Searches for each CPU second, over HTTP, against bleve without HTTP",
			fmt.Sprintf("%s against %s: %.1f times", thousands(ours.perCPUSecond()), thousands(theirs), ours.perCPUSecond()/theirs))
	}
	return err
}
