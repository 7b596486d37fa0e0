package caddyard

import (
	"net/http"
	"net/url"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/caddyard/caddy-ard/internal/publish/inject"
	"github.com/caddyard/caddy-ard/internal/publish/page"
	"github.com/caddyard/caddy-ard/internal/respond"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/internal/web/robots"
	"github.com/caddyard/caddy-ard/manifest"
)

// ServeHTTP answers requests for the manifest. It passes any other request to the
// next handler, and advertises the manifest in the response.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	origin, ok := web.NewOrigin(routes.IsHTTPS(r), r.Host)
	if !ok || routes.IsScanRequest(r) {
		return next.ServeHTTP(w, r)
	}
	// Paths are compared as the client sent them, before any rewrite.
	original := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL
	switch {
	case original.Path == manifest.Path, original.Path == manifest.LegacyPath && h.Legacy != legacyOff:
		return h.serveManifest(w, r, next, origin, original.Path == manifest.LegacyPath)
	// A reader needs no signals, and editing a page may use the real routes, which would log its header.
	case isUpgrade(r), routes.IsTemplateInclude(r), page.IsWrapped(w), routes.ReaderOf(r) != nil:
		return next.ServeHTTP(w, r)
	}
	return h.advertise(w, r, next, origin, original)
}

func (h *Handler) serveManifest(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler, origin web.Origin, isLegacyPath bool) error {
	standsFor := ""
	if isLegacyPath && h.Legacy == legacyServe {
		standsFor = manifest.Path
	}
	if !h.gate.Admits(r, standsFor) {
		return next.ServeHTTP(w, r)
	}
	block, private := h.manifestBlock(r, origin.Host, standsFor)
	resolved := block.Manifest(r, origin)
	if !resolved.Advertised() && !resolved.Unavailable {
		return next.ServeHTTP(w, r)
	}
	request := respond.Request{Request: r, MediaType: manifest.MediaType, Authenticated: isAuthenticated(r), Private: private}
	if isLegacyPath {
		request.MediaType = manifest.TypeCatalog
		request.Redirect = h.Legacy != legacyServe
	}
	countAnswer(respond.Answer(w, request, resolved))
	return nil
}

// advertise calls next, and adds the signals that are configured for the path to its response.
func (h *Handler) advertise(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler, origin web.Origin, original *url.URL) error {
	block, wantsLinkedData := h.pageBlock(r, origin.Host, matchesPath(h.jsonLDPaths, r, original))
	if block == nil {
		return next.ServeHTTP(w, r)
	}
	resolved := block.Page(r, origin, wantsLinkedData)
	if !resolved.Advertised() {
		return next.ServeHTTP(w, r)
	}
	if h.Agentmap && original.Path == robots.Path && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		return page.Robots(w, r, resolved.Origin, next)
	}

	linkWriter := page.NewWriter(w, h.LinkHeader == nil || *h.LinkHeader, original.Path == "/")
	markup := page.Markup{
		Site:       resolved,
		Tag:        matchesPath(h.tagPaths, r, original),
		LinkedData: wantsLinkedData && resolved.Rendered != nil,
		Heads:      h.heads,
	}
	var err error
	if markup.Tag || markup.LinkedData {
		err = h.editPage(linkWriter, r, next, markup, original.Path)
	} else {
		err = next.ServeHTTP(linkWriter, r)
	}
	linkWriter.Finish(r, err)
	return err
}

// editPage inserts the markup into the response of next, and records the outcome.
func (h *Handler) editPage(w *page.Writer, r *http.Request, next caddyhttp.Handler, markup page.Markup, path string) error {
	// If the site's encode handler may compress the page, edit the page before it does.
	if r.Method == http.MethodGet && len(r.Header["Accept-Encoding"]) > 0 {
		next = h.editingRoutes.HandlerOr(next, r)
	}
	outcome, err := markup.Edit(w, r, next)
	countPage(outcome)
	if outcome != inject.Edited {
		if c := h.logger.Check(zapcore.DebugLevel, "page not edited"); c != nil {
			c.Write(zap.String("reason", string(outcome)), zap.String("host", r.Host), zap.String("path", path))
		}
	}
	return err
}

// matchesPath reports whether the path that the client sent matches patterns.
func matchesPath(patterns caddyhttp.MatchPath, r *http.Request, original *url.URL) bool {
	switch {
	case len(patterns) == 0:
		return false
	case len(patterns) == 1 && patterns[0] == "/": // a fast path for the default
		return original.Path == "/"
	case r.URL.Path != original.Path:
		r = new(*r)
		r.URL = original
	}
	return patterns.Match(r)
}

// isAuthenticated reports whether an earlier handler has identified the client.
func isAuthenticated(r *http.Request) bool {
	user, _ := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).GetString("http.auth.user.id")
	return user != ""
}

// isUpgrade reports whether the request asks for another protocol. An offer of h2c
// does not count, because some clients add it to every request.
func isUpgrade(r *http.Request) bool {
	protocol := web.First(r.Header["Upgrade"])
	return r.Method == http.MethodConnect || protocol != "" && protocol != "h2c"
}
