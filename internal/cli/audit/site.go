package audit

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/internal/web/robots"
	"github.com/caddyard/caddy-ard/manifest"
)

// siteCheck is the state of one check of a live site.
type siteCheck struct {
	Report
	client *client
	opts   Options
	// These are the results for the four paths that every check requests. primary is the
	// manifest that is being checked.
	primary, legacy, home, robots fetchResult
	// isDirectURL is set if the user gave the URL of a manifest. primary is then that
	// document, and not the one at the well-known path.
	isDirectURL bool
	// manifests caches the results of fetchManifest by URL.
	manifests map[string]fetchResult
}

// fetchManifest fetches a manifest once, however many signals point at it.
func (c *siteCheck) fetchManifest(ctx context.Context, target *url.URL) fetchResult {
	result, fetched := c.manifests[target.String()]
	if !fetched {
		result = c.client.get(ctx, target, web.AcceptJSON, manifest.MaxBytes)
		c.manifests[target.String()] = result
	}
	return result
}

// Site checks a live site as a consumer would see it. target is any URL on the site, or
// the URL of a manifest if it ends in .json. It returns an error if the site does not
// respond at all.
func Site(ctx context.Context, target *url.URL, opts Options) (Report, error) {
	at := func(path string) *url.URL { return target.ResolveReference(&url.URL{Path: path}) }
	manifestURL := at(manifest.Path)
	if strings.HasSuffix(target.Path, ".json") && target.Path != manifest.LegacyPath {
		manifestURL = target
	}
	c := &siteCheck{
		Report: Report{Target: web.DisplayURL(manifestURL)}, client: newClient(target, opts), opts: opts,
		isDirectURL: manifestURL.Path != manifest.Path, manifests: map[string]fetchResult{},
	}
	defer c.client.transport.CloseIdleConnections()

	c.primary = c.fetchManifest(ctx, manifestURL)
	if c.primary.err != nil && len(c.primary.redirects) == 0 {
		return Report{}, fmt.Errorf("cannot fetch %s: %w", c.Target, c.primary.err)
	}
	c.legacy = c.fetchManifest(ctx, at(manifest.LegacyPath))
	c.client.manifestFetched.Store(true)
	var fetches sync.WaitGroup
	fetches.Go(func() { c.home = c.client.get(ctx, at("/"), "text/html, */*;q=0.8", web.MaxPageBytes) })
	fetches.Go(func() { c.robots = c.client.get(ctx, at(robots.Path), "text/plain, */*;q=0.8", robots.MaxBytes) })
	wellKnown := c.primary
	if c.isDirectURL {
		wellKnown = c.fetchManifest(ctx, at(manifest.Path))
	}
	fetches.Wait()

	served, ok := c.findManifest()
	c.Signals = []Signal{{"well-known", wellKnown.isJSONObject()}, {"legacy", c.legacy.isJSONObject()}}
	if ok && c.isDirectURL && !wellKnown.isJSONObject() {
		c.add(manifest.Warning, codeMissing, manifest.Place{}, "there is no manifest at "+manifest.Path+", where consumers look", "serve this document there, or one that lists it as a catalog")
	}
	signalled := c.checkSignals(ctx)
	if !ok {
		return c.Report, ctx.Err()
	}
	c.checkHeadersAndRedirects(served)
	if m := c.checkContent(served); m != nil {
		c.checkOtherManifests(served, m, signalled)
		c.checkDocuments(ctx, m, served.url)
		c.checkRanks(ctx, m, opts)
	}
	return c.Report, ctx.Err()
}

// findManifest returns the result that holds the manifest, which may be the one from the
// legacy path, or false if there is none. It adds a finding if consumers cannot get the
// manifest where they expect it.
func (c *siteCheck) findManifest() (fetchResult, bool) {
	result, here := c.primary, manifest.Place{File: c.Target}
	absent := result.status == http.StatusNotFound || result.status == http.StatusGone
	switch {
	case result.isLogin():
		c.add(manifest.Error, codeLogin, here, "the manifest is behind a login or a bot filter ("+cmp.Or(result.failure(), "a login page")+" at "+web.DisplayURL(result.url)+")",
			"let anonymous clients get "+manifest.Path)
	case result.isPage():
		c.add(manifest.Error, codeServedAsHTML, here, "the answer is a web page, not the manifest",
			"serve the manifest at this path ahead of the app's fallback page, as application/json")
	case result.status == http.StatusOK:
		return result, true
	case !absent:
		c.add(manifest.Error, codeUnavailable, here, "the manifest cannot be fetched: "+result.failure(), "make this URL answer 200; the server's log should say why it does not")
	case !c.legacy.isJSONObject():
		c.add(manifest.Error, codeMissing, here, "there is no manifest ("+result.failure()+")", "publish one at this URL, and check that no rule hides paths that start with a dot")
	}
	if !c.legacy.isJSONObject() {
		return fetchResult{}, false
	}
	if absent || result.isPage() && !result.isLogin() {
		c.add(manifest.Error, codeLegacyOnly, here, "the manifest is only at the former path, "+manifest.LegacyPath,
			"serve it at "+manifest.Path+", and redirect the former path there with a 301")
	}
	return c.legacy, true
}

// checkHeadersAndRedirects checks the manifest's Content-Type, its CORS headers, and the
// redirects that lead to it.
func (c *siteCheck) checkHeadersAndRedirects(served fetchResult) {
	here := manifest.Place{File: web.DisplayURL(served.url)}
	const useJSON = "send Content-Type: application/json"
	switch mediaType := web.MediaType(served.header["Content-Type"]); {
	case web.IsHTML(served.header["Content-Type"]):
		c.add(manifest.Error, codeServedAsHTML, here, "the manifest is served as "+mediaType, useJSON)
	case mediaType != "application/json" && !strings.HasSuffix(mediaType, "+json"):
		c.add(manifest.Warning, codeContentType, here, fmt.Sprintf("the manifest is served as %.100q", mediaType), useJSON)
	}
	if n := len(served.redirects); n > 1 {
		c.add(manifest.Warning, codeRedirects, manifest.Place{File: web.DisplayURL(served.redirects[0].url)},
			fmt.Sprintf("it takes %d redirects to reach the manifest, and some consumers follow only one", n), "redirect straight to "+web.DisplayURL(served.url))
	}

	hops := served.responses()
	if c.legacy.isJSONObject() {
		hops = append(hops, c.legacy.responses()...)
	} else {
		c.add(manifest.Note, codeLegacyMissing, manifest.Place{}, "the former path, "+manifest.LegacyPath+", has no manifest, and older consumers look only there",
			"redirect it to "+manifest.Path+" with a 301")
	}
	reported := map[string]bool{}
	for _, h := range hops {
		if name, fault := web.DisplayURL(h.url), h.corsProblem(); fault != "" && !reported[name] {
			reported[name] = true
			c.add(manifest.Warning, codeCORS, manifest.Place{File: name},
				fmt.Sprintf("agents in a browser cannot read the %d answer at %s: Access-Control-Allow-Origin %s", h.status, name, fault),
				"send Access-Control-Allow-Origin: * exactly once, on redirects too")
		}
	}
}
