package site

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/caddyard/caddy-ard/internal/publish/discover"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

const codeHidden manifest.Code = "app-manifest-hidden"

// HiddenEntries warns if the app has a manifest of its own, with entries that the report's
// manifest lacks. It asks the app, which a block without discover otherwise never does.
func (b *Block) HiddenEntries(r *http.Request, report Report) manifest.Findings {
	if report.State != Serving || b.cfg.Plan.Discover {
		return nil
	}
	served := map[string]bool{}
	for _, e := range report.EntrySources {
		served[e.Identifier] = true
	}
	for _, path := range []string{manifest.Path, manifest.LegacyPath} {
		own, _ := manifest.Parse(path, b.askApp(r, report.Host, path))
		if own == nil {
			continue
		}
		entries := own.Complete(manifest.Site{Origin: report.Origin, Publisher: report.Publisher}).Entries
		hidden := slices.DeleteFunc(slices.Clone(entries), func(e manifest.Entry) bool { return served[e.Identifier] })
		if len(hidden) > 0 {
			return manifest.Findings{{
				Code: codeHidden, Severity: manifest.Warning, Place: manifest.Place{File: path},
				Message: fmt.Sprintf("the app has a manifest of its own, and the site's lacks %d of its entries, such as %.200q", len(hidden), hidden[0].Identifier),
				Fix:     "add discover to the ard block, which lists them too",
			}}
		}
	}
	return nil
}

// askApp returns what an anonymous outsider would get at a path without the ard directive, or
// nil if that is not a document.
func (b *Block) askApp(r *http.Request, host, path string) []byte {
	ctx, cancel := context.WithTimeout(b.env.ctx, 5*time.Second)
	defer cancel()
	client := discover.Client{AnonymousClient: b.env.Client(r)}
	client.Host, client.Abandoned, client.Excludes = host, &b.abandoned, b.env.Exclude.Path
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil
	}
	resp, err := client.RoundTrip(request)
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil
	}
	body, _ := web.ReadAll(ctx, resp.Body, resp.ContentLength, manifest.MaxBytes) // A failed read gives no document.
	return body
}
