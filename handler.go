package caddyard

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/caddyard/caddy-ard/internal/discover"
	"github.com/caddyard/caddy-ard/internal/field"
	"github.com/caddyard/caddy-ard/internal/inject"
	"github.com/caddyard/caddy-ard/internal/page"
	"github.com/caddyard/caddy-ard/internal/serve"
	"github.com/caddyard/caddy-ard/internal/site"
	"github.com/caddyard/caddy-ard/manifest"
)

// advertisingVar is set while one ard handler has a request, so that a second
// one on its way does not advertise again.
const advertisingVar = "ard.advertising"

// ServeHTTP sends each request its way: manifest, redirect, robots.txt or page.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	ctx := r.Context()
	vars := ctx.Value(caddyhttp.VarsCtxKey).(map[string]any)
	origin, ok := site.NewOrigin(isHTTPS(r, vars[caddyhttp.TrustedProxyVarKey] == true), r.Host)
	if !ok || vars[advertisingVar] != nil || discover.IsVisit(r) {
		return next.ServeHTTP(w, r)
	}
	asked := ctx.Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL

	if legacy := asked.Path == manifest.LegacyPath && h.Legacy != legacyOff; legacy || asked.Path == manifest.Path {
		view := h.sites.Manifest(r, origin)
		if !view.Advertised() && !view.Unavailable {
			return next.ServeHTTP(w, r)
		}
		request := serve.Request{Request: r, MediaType: manifest.MediaType, Identified: isIdentified(r)}
		if legacy {
			request.MediaType, request.Redirect = manifest.TypeCatalog, h.Legacy != legacyServe
		}
		countAnswer(serve.Answer(w, request, view))
		return nil
	}

	if isUpgrade(r) {
		return next.ServeHTTP(w, r)
	}
	view := h.sites.Page(r, origin)
	if !view.Advertised() {
		return next.ServeHTTP(w, r)
	}
	vars[advertisingVar] = true
	defer delete(vars, advertisingVar)
	if h.Agentmap && asked.Path == "/robots.txt" && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		return page.Robots(w, r, view.Origin, next)
	}
	if h.LinkHeader != nil && !*h.LinkHeader {
		return h.servePage(w, r, next, asked, view)
	}
	linking := page.NewLinkWriter(w, asked.Path == "/")
	err := h.servePage(linking, r, next, asked, view)
	linking.Finish(r, err)
	return err
}

func (h *Handler) servePage(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler, asked *url.URL, view site.View) error {
	markup := page.Markup{View: view, Tag: matches(h.tagPaths, r, asked), LinkedData: view.Edition != nil && matches(h.dataPaths, r, asked)}
	if !markup.Tag && !markup.LinkedData {
		return next.ServeHTTP(w, r)
	}
	outcome, err := markup.Edit(w, r, next)
	countPage(outcome)
	if outcome != inject.Edited {
		if c := h.logger.Check(zapcore.DebugLevel, "page not edited"); c != nil {
			c.Write(zap.String("reason", string(outcome)), zap.String("host", r.Host), zap.String("path", asked.Path))
		}
	}
	return err
}

// matches applies patterns to the path that the client asked for.
func matches(patterns caddyhttp.MatchPath, r *http.Request, asked *url.URL) bool {
	switch {
	case len(patterns) == 0:
		return false
	case len(patterns) == 1 && patterns[0] == "/": // the default, which every request meets
		return asked.Path == "/"
	case r.URL.Path != asked.Path:
		r = new(*r)
		r.URL = asked
	}
	return patterns.Match(r)
}

func isHTTPS(r *http.Request, fromTrustedProxy bool) bool {
	if fromTrustedProxy {
		// The first value is the scheme that the client used.
		for scheme := range field.Items(r.Header["X-Forwarded-Proto"]) {
			return strings.EqualFold(scheme, "https")
		}
	}
	return r.TLS != nil
}

func isIdentified(r *http.Request) bool {
	user, _ := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).GetString("http.auth.user.id")
	return user != "" || r.TLS != nil && len(r.TLS.PeerCertificates) > 0
}

// isUpgrade leaves out the offer of h2c, which some clients put on every request.
func isUpgrade(r *http.Request) bool {
	protocol := field.First(r.Header["Upgrade"])
	return r.Method == http.MethodConnect || protocol != "" && protocol != "h2c"
}
