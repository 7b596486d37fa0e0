package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"
)

// limits prints what one document costs that is near its size limit, and how soon a larger one is refused.
func (b *bench) limits(ctx context.Context) error {
	fmt.Println("\n| One document | Resident at the peak | A larger one is refused after |\n|---|--:|--:|")
	b.env = []string{"GOMEMLIMIT=512MiB"}
	defer func() { b.env = nil }()
	const discover = "ard discover\nreverse_proxy %s"
	for _, row := range []struct {
		name, site, path string
		size             int
		document         func(size int) string
	}{
		{"A manifest of 8 MB", "ard {\ntenant http http://%s/{host}\n}", "", 8_000_000, largeManifest},
		{"OpenAPI in 16 MB of JSON", discover, "/openapi.json", 16_000_000, largeJSON},
		{"OpenAPI in 16 MB of YAML", discover, "/openapi.yaml", 16_000_000, largeYAML},
	} {
		documents := map[string]string{"large0.example": row.document(row.size), "larger.example": row.document(20_000_000)}
		app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// A tenant's host is in the path, and an app's in the header.
			if document := documents[r.URL.Path[1:]]; document != "" || r.URL.Path == row.path {
				http.ServeContent(w, r, "", time.Time{}, strings.NewReader(cmp.Or(document, documents[strings.Split(r.Host, ":")[0]])))
			} else {
				http.NotFound(w, r)
			}
		}))
		err := b.atTheLimit(ctx, row.name, fmt.Sprintf(row.site, app.Listener.Addr()))
		if app.Close(); err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
	}
	return nil
}

func (b *bench) atTheLimit(ctx context.Context, name, site string) error {
	s, err := b.caddy(ctx, site)
	if err != nil {
		return err
	}
	defer s.stop()
	began := time.Now()
	if _, err := s.get(ctx, "larger.example", manifestPath); err == nil {
		return errors.New("a document past the limit is listed")
	}
	refusedAfter := time.Since(began)
	if err := awaitManifests(ctx, s, 1); err != nil {
		return err
	}
	fmt.Printf("| %s | %.0f MB | %.2f s |\n", name, s.peakMegabytes(), refusedAfter.Seconds())
	return nil
}

func largeJSON(size int) string {
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	text.WriteString(`{"openapi":"3.1.0","info":{"title":"Large","version":"1"},"paths":{"/":{}`)
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, `,"/things/%d":{"get":{"operationId":"get%[1]d","summary":%q,"responses":{"200":{"description":%q}}}}`, i, words(random, 5), words(random, 5))
	}
	return text.String() + "}}"
}
