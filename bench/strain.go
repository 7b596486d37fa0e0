package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"
)

// strain prints what large documents and an app that hangs cost.
func (b *bench) strain(ctx context.Context) error {
	fmt.Println("\n| Set-up | Result |\n|---|---|")
	tenant, openAPI := largeManifest(8_000_000), largeYAML(15_000_000)
	small := map[string]string{"/small.example": largeManifest(900_000), "/openapi.yaml": largeYAML(900_000)}
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.Host, "silent") && r.URL.Path != "/api-json":
			_, _ = io.Copy(io.Discard, r.Body) // Until then, net/http does not notice that the client has gone.
			<-r.Context().Done()
		case r.URL.Path == "/api-json" && strings.HasPrefix(r.Host, "silent"):
			_, _ = io.WriteString(w, largeYAML(1000))
		case strings.HasPrefix(r.URL.Path, "/large"):
			_, _ = io.WriteString(w, tenant)
		case r.URL.Path == "/openapi.yaml" && strings.HasPrefix(r.Host, "large"):
			_, _ = io.WriteString(w, openAPI)
		case small[r.URL.Path] != "":
			_, _ = io.WriteString(w, small[r.URL.Path])
		default:
			http.NotFound(w, r)
		}
	}))
	defer upstream.Close()
	const home = "header / Content-Type text/html\nrespond / <!doctype><head></head>\n"
	hosting := home + "ard {\ntenant http " + upstream.URL + "/{host}\nrefresh 1h\n}"
	apps := home + "ard discover {\nrefresh 1h\n}\nreverse_proxy " + upstream.Listener.Addr().String()

	for _, row := range []struct {
		name, site string
		measure    func(context.Context, *server) (string, error)
	}{
		{"32 tenants of 8 MB, with two reloads", hosting, smallAmongLargeSites},
		{"32 apps with 15 MB of YAML, with two reloads", apps, smallAmongLargeSites},
		{"20 tenants of 8 MB", hosting, pagesOfLargeSites},
		{"An app that never answers on unknown paths", apps, silentApp},
	} {
		s, err := b.caddy(ctx, row.site)
		if err != nil {
			return err
		}
		result, err := row.measure(ctx, s)
		s.stop()
		if err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
		fmt.Printf("| %s | %s |\n", row.name, result)
	}
	return nil
}

// awaitManifests asks for the manifests of n large sites until each has come.
func awaitManifests(ctx context.Context, s *server, n int) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	var requests sync.WaitGroup
	for i := range n {
		requests.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				if _, err := s.get(ctx, fmt.Sprintf("large%d.example", i), manifestPath); err == nil {
					return
				}
			}
		})
	}
	requests.Wait()
	return ctx.Err()
}

// smallAmongLargeSites measures how long a small site waits while large ones are read.
func smallAmongLargeSites(ctx context.Context, s *server) (string, error) {
	done := make(chan error, 1)
	go func() { done <- awaitManifests(ctx, s, 32) }()
	var longest time.Duration
	for round := range 3 {
		time.Sleep(time.Second)
		start := time.Now()
		if _, err := s.get(ctx, "small.example", manifestPath); err != nil {
			return "", err
		}
		longest = max(longest, time.Since(start))
		if round < 2 { // A changed option gives the block an empty cache.
			if err := s.reload(ctx, strings.NewReplacer("refresh 1h", fmt.Sprintf("refresh %dh", round+2))); err != nil {
				return "", err
			}
		}
	}
	err := <-done
	return fmt.Sprintf("a neighbour of 0.9 MB waits %.1f s at most; %.0f MB resident at the peak", longest.Seconds(), s.peakMegabytes()), err
}

// pagesOfLargeSites measures the CPU time of page views on sites with large manifests.
func pagesOfLargeSites(ctx context.Context, s *server) (string, error) {
	if err := awaitManifests(ctx, s, 20); err != nil {
		return "", err
	}
	time.Sleep(2 * time.Second)
	before := s.cpuSeconds()
	for i := range 35 {
		if page, err := s.get(ctx, fmt.Sprintf("large%d.example", i%20), "/"); err != nil || !strings.Contains(page, `rel="ard"`) {
			return "", errors.Join(err, errors.New("a page lacks the Link header"))
		}
	}
	time.Sleep(2 * time.Second)
	return fmt.Sprintf("35 page views take %.2f s of CPU", s.cpuSeconds()-before), nil
}

// silentApp measures how long discovery takes if the app hangs on every path but one.
func silentApp(ctx context.Context, s *server) (string, error) {
	for start := time.Now(); time.Since(start) < 5*time.Minute; time.Sleep(100 * time.Millisecond) {
		if _, err := s.get(ctx, "silent.example", manifestPath); err == nil {
			return fmt.Sprintf("a document at `/api-json` is listed after %.0f s", time.Since(start).Seconds()), nil
		}
	}
	return "", errors.New("the document was not found")
}

// manyBlocks prints the memory that one file takes in many site blocks, as one more row
// of strain's table.
func (b *bench) manyBlocks(ctx context.Context) error {
	const blocks = 5000
	if err := b.write("hundred.json", largeManifestOf(100, 0)); err != nil {
		return err
	}
	var peaks []float64
	for _, directive := range []string{"ard {\nfile hundred.json\norigin http://%[1]s\n}\n", ""} {
		s, err := b.caddyWith(ctx, "", func(port string) string {
			var sites strings.Builder
			for i := range blocks {
				fmt.Fprintf(&sites, "http://%[1]s:%[2]s {\n"+directive+"respond ok\n}\n", tenantHost(i), port)
			}
			return sites.String()
		})
		for i := 0; i < blocks && err == nil; i++ {
			_, err = s.get(ctx, tenantHost(i), manifestPath)
		}
		if s != nil {
			peaks = append(peaks, s.peakMegabytes())
			s.stop()
		}
		if err != nil {
			return err
		}
	}
	fmt.Printf("| One `file` of 100 entries in 5,000 blocks, each asked once | %.0f MB resident at the peak, and %.0f MB without `ard` |\n", peaks[0], peaks[1])
	return nil
}

// words returns n made-up words, which compress about as well as prose.
func words(random *rand.Rand, n int) string {
	syllables := strings.Fields("ba ce di fo gu la me ni po ru sa te vi wo xu yer")
	var text strings.Builder
	for range n {
		for range 1 + random.IntN(3) {
			text.WriteString(syllables[random.IntN(len(syllables))])
		}
		text.WriteByte(' ')
	}
	return strings.TrimSpace(text.String())
}

func largeManifest(size int) string { return largeManifestOf(size/880, 100) }

func largeManifestOf(entries, moreWords int) string {
	random := rand.New(rand.NewPCG(1, 2))
	items := make([]string, entries)
	for i := range items {
		items[i] = fmt.Sprintf(`{"identifier":"e%d","displayName":%q,"type":"application/mcp-server-card+json","url":"/%[1]d/server-card","description":%[3]q,"representativeQueries":[%q,%q]}`,
			i, words(random, 2), words(random, 10+moreWords), words(random, 6), words(random, 6))
	}
	return `{"entries":[` + strings.Join(items, ",\n") + "]}"
}

func largeYAML(size int) string {
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	text.WriteString("openapi: 3.1.0\ninfo:\n  title: Large\n  version: '1'\npaths:\n")
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "  /things/%d:\n    get:\n      operationId: get%[1]d\n      summary: %s\n      responses:\n        '200':\n          description: %s\n",
			i, words(random, 5), words(random, 5))
	}
	return text.String()
}
