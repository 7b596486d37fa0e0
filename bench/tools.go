package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
)

// tools prints the table of a registry whose entries have tools.
func (b *bench) tools(ctx context.Context, selected *regexp.Regexp) error {
	quality, speed, byMeaning := selected.MatchString("tools quality"), selected.MatchString("tools speed"), selected.MatchString("tools embedded")
	if quality || speed || byMeaning {
		fmt.Println("\n| With tools | Result |\n|---|---|")
	}
	if quality {
		if err := b.toolsQuality(ctx); err != nil {
			return err
		}
	}
	if speed || byMeaning {
		return b.toolsSpeed(ctx, byMeaning)
	}
	return nil
}

const toolsPerEntry = 10

// toolsSpeed measures a registry in which each entry names a card with tools. It starts it first without
// reading them, to tell the tools' heap from the entries'.
func (b *bench) toolsSpeed(ctx context.Context, byMeaning bool) error {
	text := newCorpus()
	sites, err := startToolPublishers(b.sources, text)
	if err != nil {
		return err
	}
	defer sites.stop()
	entries := b.sources * entriesPerSource
	size := fmt.Sprintf("%s entries with %s tools", thousands(float64(entries)), thousands(float64(entries*toolsPerEntry)))

	// run starts the registry, and returns its live heap. If there is a name, it prints that row and measures searches.
	run := func(name, option string, requests []string, heapBefore float64) (float64, error) {
		began := time.Now()
		s, err := b.caddy(ctx, sites.registry("tools", option))
		if err != nil {
			return 0, err
		}
		defer s.stop()
		if name == "" {
			if err := s.awaitEntries(ctx, entries); err != nil {
				return 0, err
			}
			return s.liveHeap(ctx)
		}
		if err := s.awaitTools(ctx, entries, entries*toolsPerEntry); err != nil {
			return 0, err
		}
		took := time.Since(began).Seconds()
		heap, err := s.liveHeap(ctx)
		if err != nil {
			return 0, err
		}
		printRow(name+" "+size, fmt.Sprintf("%.1f s; %.0f bytes of live heap added for each tool; %.0f MB resident at the peak",
			took, (heap-heapBefore)/float64(entries*toolsPerEntry), s.peakMegabytes()))
		// The first round leaves the requests' embeddings in the cache.
		_, warmErr := s.timeRequests(ctx, "/search", searchBodies(requests, "null"), `"caddyard:tools"`, 0)
		t, err := s.timeRequests(ctx, "/search", searchBodies(requests, "null"), `"caddyard:tools"`, 0)
		if err = errors.Join(warmErr, err); err == nil {
			printRow("Then a search of 4 to 12 words", t.String())
		}
		return heap, err
	}
	heap, err := run("", "inspect off", nil, 0)
	if err == nil {
		heap, err = run("Reading the cards of", "", usualRequests(text)[:1000], heap)
	}
	if err != nil || !byMeaning {
		return err
	}
	model := httptest.NewServer(standInModel(new(atomic.Int64)))
	defer model.Close()
	_, err = run("Restarting and embedding", "embeddings "+model.URL+" stand-in", usualRequests(text)[:200], heap)
	return err
}

// startToolPublishers starts sites whose entries are MCP servers, each with a card on the site.
func startToolPublishers(n int, text *corpus) (sites *publishers, err error) {
	sites, err = startPublishers(n, func(source, revision int) []entry {
		entries := text.entries(source, revision, entriesPerSource)
		for i := range entries {
			entries[i].Type, entries[i].URL = entryTypes[0], fmt.Sprint(sites.origins[source], cardPath, source*entriesPerSource+i)
		}
		return entries
	})
	if err == nil {
		sites.card = text.card
	}
	return sites, err
}

// card returns an MCP server card. A tool has about 300 bytes of text.
func (c *corpus) card(number uint64) string {
	random := rand.New(rand.NewPCG(number, 1<<33))
	tools := make([]string, toolsPerEntry)
	for i := range tools {
		var properties []string
		for n := range 1 + random.IntN(5) {
			properties = append(properties, fmt.Sprintf(`"%s":{"type":"string","description":"%s"}`, c.words[100*(n+1)+random.IntN(100)], c.text(random, 3, 9)))
		}
		tools[i] = fmt.Sprintf(`{"name":"%s_%s","description":"%s","inputSchema":{"type":"object","properties":{%s}}}`,
			c.words[20+i], c.text(random, 1, 1), c.text(random, 8, 32), strings.Join(properties, ","))
	}
	return fmt.Sprintf(`{"name":"example.tools/s%d","version":"1.0.0","description":"A server.","tools":[%s]}`, number, strings.Join(tools, ","))
}

// awaitTools is awaitEntries for a registry that must also have read n tools. Its sources must have equally
// many tools, unless there are at most 100.
func (s *server) awaitTools(ctx context.Context, entries, n int) error {
	err := await(ctx, func() bool {
		have, _ := s.progress(ctx)
		return have == entries
	})
	for after, isLast := "", false; err == nil && !isLast; {
		var page struct {
			Sources []struct{ Entries, Tools int }
			Next    string
		}
		err = await(ctx, func() bool {
			reply, _ := (&server{addr: s.admin}).get(ctx, s.admin, "/ard/registry/sources?limit=100&after="+url.QueryEscape(after)) // what fails is asked again
			_, body, _ := strings.Cut(reply, "\r\n\r\n")
			if json.Unmarshal([]byte(body), &page) != nil {
				return false
			}
			var pageEntries, pageTools int
			for _, source := range page.Sources {
				pageEntries, pageTools = pageEntries+source.Entries, pageTools+source.Tools
			}
			return pageTools*entries >= pageEntries*n
		})
		after, isLast = page.Next, page.Next == ""
	}
	if err != nil {
		return fmt.Errorf("waiting for %d entries with %d tools: %w", entries, n, err)
	}
	time.Sleep(time.Second) // A source is reported just before it is indexed.
	return s.awaitEntries(ctx, entries)
}
