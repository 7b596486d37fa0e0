package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"
)

// openSearchRows prints the rows "opensearch quality" and "opensearch cluster".
func (b *bench) openSearchRows(ctx context.Context, selected *regexp.Regexp) error {
	quality, scale := selected.MatchString("opensearch quality"), selected.MatchString("opensearch cluster")
	if !quality && !scale {
		return nil
	}
	fmt.Println("\n| Measure | Result |\n|---|---|")
	if b.openSearch == "" {
		printRow("OpenSearch", "not measured without `-opensearch`")
		return nil
	}
	if quality {
		if err := b.openSearchQuality(ctx); err != nil {
			return err
		}
	}
	if scale {
		return b.openSearchCluster(ctx)
	}
	return nil
}

// openSearchQuality ranks the ToolE requests with both indexes.
func (b *bench) openSearchQuality(ctx context.Context) error {
	if b.toolE == "" {
		printRow("ToolE in OpenSearch", "not measured without `-toole`")
		return nil
	}
	tools, err := readToolE(b.toolE)
	if err != nil {
		return err
	}
	c, err := b.startCluster(ctx, 1)
	if err != nil {
		return err
	}
	defer c.stop()
	for _, setting := range []struct {
		name   string
		listed int
	}{{"A", 0}, {"B", heldOut}} {
		id := fmt.Sprint("listing-", setting.listed)
		embedded, _, embeddedErr := b.rankTools(ctx, id+"-embedded", tools, setting.listed)
		gain, asked, err := b.rankTools(ctx, id, tools, setting.listed, c.option())
		if err = errors.Join(embeddedErr, err); err != nil {
			return err
		}
		printRow("ToolE in OpenSearch, setting "+setting.name,
			fmt.Sprintf("nDCG@5 of %.4f against %.4f embedded, over %s requests", gain/asked, embedded/asked, thousands(asked)))
	}
	return nil
}

// openSearchCluster loads three nodes through two Caddy servers, searches them, and kills a node.
func (b *bench) openSearchCluster(ctx context.Context) error {
	const perSource = 100
	text, sources := newCorpus(), max(1, b.clusterEntries/perSource)
	n := sources * perSource
	c, err := b.startCluster(ctx, 3)
	if err != nil {
		return err
	}
	defer c.stop()
	const template = `{"index_patterns":["ard-cluster.*"],"template":{"settings":{"number_of_shards":3,"number_of_replicas":1}}}`
	if _, err := c.call(ctx, http.MethodPut, "/_index_template/ard", template); err != nil {
		return err
	}
	sites, err := startPublishers(sources, func(source, revision int) []entry { return text.entries(source, revision, perSource) })
	if err != nil {
		return err
	}
	defer sites.stop()
	site := func(port string) string {
		return "http://:" + port + " {\n" + sites.registry("cluster", "submit {\nallow 127.0.0.0/8\n}", c.option()) + "\n}\n"
	}

	began, cpu := time.Now(), c.cpuSeconds()
	var servers [2]*server
	for i := range servers {
		// Submissions come with made-up client addresses, since one client may make only 60 an hour.
		if servers[i], err = b.caddyWith(ctx, "servers {\ntrusted_proxies static 127.0.0.1\n}", site); err != nil {
			return err
		}
		defer func() { servers[i].stop() }()
	}
	if err := awaitIndexed(ctx, servers[:], n); err != nil {
		return err
	}
	printRow(fmt.Sprintf("Crawling and indexing %s entries from %s sources, in 3 shards with 1 replica", thousands(float64(n)), thousands(float64(sources))),
		fmt.Sprintf("%.0f s; %.0f s of CPU in the 3 nodes, and %.0f s in the 2 Caddy servers", time.Since(began).Seconds(), c.cpuSeconds()-cpu, servers[0].cpuSeconds()+servers[1].cpuSeconds()))
	if err := printSizes(ctx, c, servers[0], n); err != nil {
		return err
	}

	servers[1].stop()
	began = time.Now()
	restarted, err := b.restart(ctx, servers[1])
	if err != nil {
		return err
	}
	servers[1] = restarted
	if err := restarted.awaitEntries(ctx, n); err != nil {
		return err
	}
	answers := time.Since(began)
	if err := awaitIndexed(ctx, servers[1:], n); err != nil {
		return err
	}
	printRow("A restart of one server", fmt.Sprintf("answers after %.1f s, and has compared the record with the index after %.1f s", answers.Seconds(), time.Since(began).Seconds()))
	if err := printLatencies(ctx, c, servers[0], text); err != nil {
		return err
	}
	return killANode(ctx, c, servers, text, n)
}

// awaitIndexed waits until the index has n entries, and no server has a source left to write.
func awaitIndexed(ctx context.Context, servers []*server, n int) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Hour)
	defer cancel()
	for _, s := range servers {
		for {
			status, _ := callJSON(ctx, http.MethodGet, "http://"+s.admin+"/ard/registry/index", "", nil) // what fails is asked again
			if int(status.Get("indexes.0.entries").Int()) == n && status.Get("indexes.0.pending_sources").Int() == 0 {
				break
			}
			if ctx.Err() != nil {
				return fmt.Errorf("the index is at %s: %w", status.Get("@ugly"), ctx.Err())
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
	return nil
}

// printSizes waits for the merges to end, which would also disturb the timings that follow.
func printSizes(ctx context.Context, c *cluster, s *server, n int) error {
	if _, err := c.call(ctx, http.MethodPost, "/ard-cluster/_flush", ""); err != nil {
		return err
	}
	var bytes float64
	err := await(ctx, func() bool {
		stats, err := c.call(ctx, http.MethodGet, "/ard-cluster/_stats/store,merge", "")
		bytes = stats.Get("_all.primaries.store.size_in_bytes").Num
		return err == nil && stats.Get("_all.total.merges.current").Int() == 0
	})
	heap, heapErr := s.liveHeap(ctx)
	printRow("The index on disk, without replicas", fmt.Sprintf("%s MB, or %s bytes for each entry", thousands(bytes/1e6), thousands(bytes/float64(n))))
	printRow("A Caddy server's memory", fmt.Sprintf("%.0f MB of live heap; %.0f MB resident at the peak", heap/1e6, s.peakMegabytes()))
	return errors.Join(err, heapErr)
}

func printLatencies(ctx context.Context, c *cluster, s *server, text *corpus) error {
	requests := usualRequests(text)
	var explore []string
	for _, word := range text.words[200:220] {
		explore = append(explore, `{"query":{"text":"`+word+`"},"resultType":{"facets":[{"field":"type"},{"field":"publisher"},{"field":"tags"}]}}`)
	}
	// For the first minutes, half of the nodes' CPU time goes to Java's compiler.
	if _, err := s.timeRequests(ctx, "/search", searchBodies(requests[1000:], "null"), `"score"`, 4*time.Minute); err != nil {
		return err
	}
	for _, row := range []struct {
		name, path, proof string
		bodies            []string
	}{
		{"A search of 4 to 12 words", "/search", `"score"`, searchBodies(requests[:500], "null")},
		{"A search filtered by a member that ARD does not define", "/search", `"score"`, searchBodies(requests[500:700], `{"support.region":"r7"}`)},
		{"`/explore` of what a word finds, by `type`, `publisher` and `tags`", "/explore", `"count"`, explore},
	} {
		cpu := c.cpuSeconds()
		t, err := s.timeRequests(ctx, row.path, row.bodies, row.proof, 0)
		if err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
		printRow(row.name, fmt.Sprintf("%s; %.0f ms of the nodes' CPU", latencies(t.milliseconds), 1000*(c.cpuSeconds()-cpu)/float64(len(row.bodies))))
	}
	return nil
}

func latencies(milliseconds []float64) string {
	if len(milliseconds) == 0 {
		return "none was answered"
	}
	return fmt.Sprintf("median %.0f ms, 99th percentile %.0f ms, longest %s ms", quantile(milliseconds, 0.5), quantile(milliseconds, 0.99), thousands(slices.Max(milliseconds)))
}
