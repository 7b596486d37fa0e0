package routes

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// IsPublic reports whether the handler has the option public.
func (g *Gate) IsPublic() bool { return g.public }

// ShowsPrivate reports whether the answer to an admitted request may have what only a Reader could
// read. It may if the handler is public, or if the routes would refuse an outsider who made the
// same request, or the one for standsFor if that is not empty.
//
// A doubt makes IsPrivate true, which only costs some caching. Here it would show private entries
// to anyone, so a doubt makes this false.
func (g *Gate) ShowsPrivate(r *http.Request, standsFor string) bool {
	return g.public || g.HasGuards() && (g.surelyRefuses(r, "") || standsFor != "" && g.surelyRefuses(r, standsFor))
}

func (g *Gate) surelyRefuses(r *http.Request, path string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), outsiderTimeout)
	defer cancel()
	outsider := g.asLookalike(ctx, r, path)
	t := &trial{gate: g, groups: map[string]struct{}{}, outsider: func() *http.Request { return outsider }, hasFailed: new(atomic.Bool)}
	admitted := t.start(position{routes: g.server.Routes}, outsider)
	switch {
	case t.hasFailed.Load(), ctx.Err() != nil:
		return false
	case t.reached:
		return !admitted
	}
	// A trial does not find a handler in an error route, whoever asks.
	control := g.newTrial(r, allGuards)
	control.start(position{routes: g.server.Routes}, g.restart(r, path))
	return control.reached
}

// anyonesHeaders describe a client's software or its way here. Anyone can send them.
var anyonesHeaders = []string{
	"User-Agent", "Accept", "Accept-Encoding", "Accept-Language", "Content-Type", "Content-Length", "Origin", "Referer", "Connection", "Upgrade",
	"Sec-Fetch-Site", "Sec-Fetch-Mode", "Sec-Fetch-Dest", "X-Requested-With", "Mcp-Protocol-Version", "X-Forwarded-Proto", "X-Forwarded-Host", "Cf-Visitor", "Cf-Ipcountry",
}

// forgeableHeaders give a client's address, and name no CDN or tunnel. A public site may refuse
// them as forged, which keeps out nobody who does not send them.
var forgeableHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Real-Ip", "X-Client-Ip", "True-Client-Ip"}

// asLookalike returns an outsider's request that differs from r in little but its address and its
// credentials. So a rule against bots, or one that admits only a CDN, does not pass for a login.
func (g *Gate) asLookalike(ctx context.Context, r *http.Request, path string) *http.Request {
	original, outsider := originalOf(r), g.outsiderRequest(ctx, r, path)
	outsider.Method, outsider.Proto, outsider.ProtoMajor, outsider.ProtoMinor = original.Method, r.Proto, r.ProtoMajor, r.ProtoMinor
	if path == "" {
		outsider.URL = &url.URL{Path: original.URL.Path, RawPath: original.URL.RawPath}
	}
	outsider.URL.RawQuery = original.URL.RawQuery
	outsider.RequestURI = outsider.URL.RequestURI()
	for name := range outsiderHeader(g.server.ClientIPHeaders) {
		if len(r.Header[name]) > 0 { // It has come through a proxy, which outsiders may use too.
			outsider.RemoteAddr = r.RemoteAddr
		} else if slices.Contains(forgeableHeaders, name) {
			delete(outsider.Header, name)
		}
	}
	for _, name := range anyonesHeaders {
		if delete(outsider.Header, name); len(r.Header[name]) > 0 {
			outsider.Header[name] = slices.Clone(r.Header[name])
		}
	}
	return g.prepare(outsider)
}

// noteFailure records whether a guard that has not passed the request on has failed, rather than
// refused. status is what it has answered, if anything.
func (t *trial) noteFailure(r *http.Request, status int, err error) {
	if handlerErr, ok := errors.AsType[caddyhttp.HandlerError](err); ok {
		status = handlerErr.StatusCode
	} else if status == 0 { // A handle_response block has taken the login server's answer.
		answered, _ := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).Get("http.reverse_proxy.status_code")
		status, _ = answered.(int)
	}
	isTemporary := status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
	if t.hasFailed != nil && (isTemporary || err != nil && status < http.StatusBadRequest) {
		t.hasFailed.Store(true)
	}
}

// statusWriter is a response of which only the status is kept.
type statusWriter struct {
	discard
	status atomic.Int64
}

func (w *statusWriter) WriteHeader(status int) { w.status.Store(int64(status)) }
