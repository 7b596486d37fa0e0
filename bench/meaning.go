package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// meaning prints the table of the embeddings option.
func (b *bench) meaning(ctx context.Context, selected *regexp.Regexp) error {
	quality, speed := selected.MatchString("meaning quality"), selected.MatchString("meaning speed")
	if quality || speed {
		fmt.Println("\n| With embeddings | Result |\n|---|---|")
	}
	if quality {
		if err := b.meaningQuality(ctx); err != nil {
			return err
		}
	}
	if speed {
		return errors.Join(b.meaningSpeed(ctx), b.meaningRecall(ctx))
	}
	return nil
}

// embeddingsOption has the longest timeout, so that a slow model does not leave a search to the keywords.
func (b *bench) embeddingsOption() string { return "embeddings " + b.embeddings + " {\ntimeout 4s\n}" }

// meaningRecall measures what a search loses by comparing only the vectors whose signs may reach
// the page. The first ten of a page of 100 are the reference, since they are far from that page's
// bound. ToolE's requests serve as the entries' texts, and others as the searches.
func (b *bench) meaningRecall(ctx context.Context) error {
	const name, searches = "Share of the best ten that a search keeps", 200
	if b.toolE == "" || b.embeddings == "" {
		printRow(name, "not measured without `-toole` and `-embeddings`")
		return nil
	}
	tools, err := readToolE(b.toolE)
	if err != nil {
		return err
	}
	var texts []string
	for _, tool := range tools {
		texts = append(texts, tool.requests...)
	}
	rand.New(rand.NewPCG(7, 8)).Shuffle(len(texts), reflect.Swapper(texts))
	var entries []labelledTool
	for _, text := range texts[searches:][:3000] {
		entries = append(entries, labelledTool{name: "Tool", description: text})
	}
	s, err := b.toolRegistry(ctx, "recall", entries, 0, b.embeddingsOption())
	if err != nil {
		return err
	}
	defer s.stop()
	var kept, all float64
	for _, text := range texts[:searches] {
		results, searchErr := s.search(ctx, text)
		reply, err := post(ctx, "http://"+s.addr+"/search", `{"pageSize":100,`+searchBody(text, "null")[1:])
		var long struct{ Results []result }
		if err = errors.Join(searchErr, err, json.Unmarshal(reply, &long)); err != nil {
			return err
		}
		for _, best := range long.Results[:min(len(long.Results), 10)] {
			if all++; slices.ContainsFunc(results, func(r result) bool { return r.Identifier == best.Identifier }) {
				kept++
			}
		}
	}
	printRow(name, fmt.Sprintf("%.3f of %s results, among %s entries", kept/all, thousands(all), thousands(float64(len(entries)))))
	return nil
}

// meaningQuality asks every second request. The ranking's constants were chosen on the others.
func (b *bench) meaningQuality(ctx context.Context) error {
	if b.toolE == "" || b.embeddings == "" {
		printRow("ToolE", "not measured without `-toole` and `-embeddings`")
		return nil
	}
	tools, err := readToolE(b.toolE)
	if err != nil {
		return err
	}
	for i, tool := range tools {
		half := slices.Clone(tool.requests[:min(heldOut, len(tool.requests))])
		for at := heldOut + 1; at < len(tool.requests); at += 2 {
			half = append(half, tool.requests[at])
		}
		tools[i].requests = half
	}
	option := b.embeddingsOption()
	for i, listed := range []int{0, heldOut} {
		id := fmt.Sprint("meaning-", i)
		byKeywords, _, keywordsErr := b.rankTools(ctx, id, tools, listed)
		byBoth, asked, err := b.rankTools(ctx, id, tools, listed, option)
		if err = errors.Join(keywordsErr, err); err != nil {
			return err
		}
		printRow(fmt.Sprintf("ToolE, setting %c", 'A'+i),
			fmt.Sprintf("nDCG@5 of %.4f over %s requests, and %.4f by keywords", byBoth/asked, thousands(asked), byKeywords/asked))
	}
	s, err := b.toolRegistry(ctx, "nonsense", tools, heldOut, option)
	if err != nil {
		return err
	}
	defer s.stop()
	return errors.Join(
		askNonsense(ctx, s, "random letters", strings.Split("abcdefghijklmnopqrstuvwxyz", ""), 8),
		askNonsense(ctx, s, "made-up words", strings.Fields("ba ko mi zu fel nar plo wen gri sto dax vum"), 3),
	)
}

// askNonsense asks for up to three words, which are made of random parts.
func askNonsense(ctx context.Context, s *server, name string, parts []string, partsPerWord int) error {
	const requests = 500
	random, found, best := rand.New(rand.NewPCG(5, 6)), 0, 0
	for range requests {
		var text strings.Builder
		for range 1 + random.IntN(3) {
			for range partsPerWord {
				text.WriteString(parts[random.IntN(len(parts))])
			}
			text.WriteString(" ")
		}
		results, err := s.search(ctx, text.String())
		if err != nil {
			return err
		}
		if len(results) > 0 {
			found, best = found+1, max(best, results[0].Score)
		}
	}
	printRow("Requests of "+name, fmt.Sprintf("%d of %d find anything, with a score of %d at most", found, requests, best))
	return nil
}

// meaningSpeed measures a search without the call to the server, by asking each request a
// second time. A stand-in makes the vectors, since a real model would take an hour on two cores.
func (b *bench) meaningSpeed(ctx context.Context) error {
	text, n := newCorpus(), b.sources*entriesPerSource
	sites, err := startPublishers(b.sources, func(source, revision int) []entry { return text.entries(source, revision, entriesPerSource) })
	if err != nil {
		return err
	}
	defer sites.stop()
	var embedded atomic.Int64
	model := httptest.NewServer(standInModel(&embedded))
	defer model.Close()

	size, began := thousands(float64(n))+" entries", time.Now()
	first, err := b.caddy(ctx, sites.registry("meaning", "embeddings "+model.URL+" stand-in"))
	if err != nil {
		return err
	}
	defer first.stop()
	if err := first.awaitEntries(ctx, n); err != nil {
		return err
	}
	printRow("Crawling and embedding "+size, fmt.Sprintf("%.0f s for %s texts", time.Since(began).Seconds(), thousands(float64(embedded.Swap(0)))))

	first.stop()
	began = time.Now()
	s, err := b.restart(ctx, first)
	if err != nil {
		return err
	}
	defer s.stop()
	if err := s.awaitEntries(ctx, n); err != nil {
		return err
	}
	printRow("A restart", fmt.Sprintf("%.1f s, and %d texts are embedded, counting the search that shows it", time.Since(began).Seconds(), embedded.Load()))
	heap, err := s.liveHeap(ctx)
	if err != nil {
		return err
	}
	for _, filter := range []string{"null", `{"type":"application/mcp-server+json"}`} {
		bodies := searchBodies(usualRequests(text)[:500], filter)
		_, warmErr := s.timeRequests(ctx, "/search", bodies, `"score"`, 0)
		t, err := s.timeRequests(ctx, "/search", bodies, `"score"`, 0)
		if err = errors.Join(warmErr, err); err != nil {
			return err
		}
		printRow("A search among "+size+" with the filter `"+filter+"`", t.String())
	}

	s.stop()
	plain, err := b.caddy(ctx, sites.registry("meaning"))
	if err != nil {
		return err
	}
	defer plain.stop()
	if err := plain.awaitEntries(ctx, n); err != nil {
		return err
	}
	plainHeap, err := plain.liveHeap(ctx)
	if err == nil {
		printRow("Live heap added", fmt.Sprintf("%.0f bytes for each entry", (heap-plainHeap)/float64(n)))
	}
	return err
}

// standInModel embeds a text as the sum of a random vector for each word.
func standInModel(count *atomic.Int64) http.HandlerFunc {
	const dimensions = 384
	type item struct {
		Embedding [dimensions]int `json:"embedding"`
	}
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Input []string }
		_ = json.NewDecoder(r.Body).Decode(&request) // Caddy refuses the empty reply to a bad request
		count.Add(int64(len(request.Input)))
		data := make([]item, len(request.Input))
		for i, text := range request.Input {
			for word := range strings.FieldsSeq(text) {
				hash := fnv.New64()
				_, _ = hash.Write([]byte(word))
				random := rand.NewPCG(hash.Sum64(), 0)
				for range 32 {
					bits := random.Uint64()
					data[i].Embedding[bits%dimensions] += int(bits>>63)*2 - 1
				}
			}
		}
		_ = json.NewEncoder(w).Encode(map[string][]item{"data": data})
	}
}
