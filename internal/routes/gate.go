package routes

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

const (
	// outsiderTimeout is how long the guards may take to let an outsider in.
	outsiderTimeout = 1500 * time.Millisecond
	// outsiderMemory is how long their answer is used again, so that a busy site does not ask its
	// forward_auth twice for each request.
	outsiderMemory = time.Second
	// groupsKey is Caddy's context key for the route groups that a request has matched.
	groupsKey = caddy.CtxKey("route_group")
)

// Gate tells a handler whether the site's routes would let a client in.
//
// No place in the order of directives is behind every guard and ahead of every answer. So the
// handler looks ahead, and passes on a request that would be refused. The real routes then do
// the refusing.
type Gate struct {
	server  *caddyhttp.Server
	handler caddyhttp.MiddlewareHandler
	public  bool
	layout  func() layout
	last    atomic.Pointer[outsiderAnswer]
}

// layout is what a gate needs to know of the routes around its handler.
type layout struct {
	// after is the position that follows the handler. It is nil if that depends on the request,
	// as in a named route.
	after *position
	// guardedBefore and guardedAfter are set if anything there could turn a client away.
	guardedBefore, guardedAfter bool
	// hasOwnHost is set if a matcher within the site block picks the handler's hosts.
	hasOwnHost bool
	// hasOwnClients is set if the handler's own route has a matcher on the client.
	hasOwnClients bool
}

// NewGate returns the gate of a handler that is being provisioned in ctx. If public is true, the
// guards that follow the handler do not count.
func NewGate(ctx caddy.Context, handler caddyhttp.MiddlewareHandler, public bool) *Gate {
	g := &Gate{handler: handler, public: public}
	g.server, _ = ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	g.layout = sync.OnceValue(g.findLayout) // The routes are not complete yet.
	return g
}

func (g *Gate) findLayout() (l layout) {
	if g.server == nil { // a program provisions the handler on its own
		return l
	}
	path := pathTo(g.handler, g.server.Routes)
	if path == nil {
		guarded := g.roles(g.server.Routes...)&anyGuard != 0
		return layout{guardedBefore: guarded, guardedAfter: guarded && !g.public}
	}
	list := g.server.Routes
	for _, s := range path {
		route := s.routes[0]
		guardedEarlier := slices.ContainsFunc(list[:len(list)-len(s.routes)], func(other caddyhttp.Route) bool {
			// A request that reaches the handler has not taken another site's block.
			return (!other.Terminal || dependsOnClient(other.MatcherSets...)) && g.roles(other)&anyGuard != 0
		})
		if guardedEarlier || dependsOnClient(route.MatcherSets...) || g.rolesOf(route.Handlers[:s.handler])&anyGuard != 0 {
			l.guardedBefore = true
		}
		l.hasOwnHost = l.hasOwnHost || !route.Terminal && slices.ContainsFunc(slices.Concat(route.MatcherSets...), isOnHost)
		l.hasOwnClients = dependsOnClient(route.MatcherSets...)

		l.after = &position{handlers: route.Handlers[s.handler+1:], routes: s.routes[1:], outer: l.after}
		if route.Terminal {
			l.after.routes, l.after.outer = nil, nil
		}
		list, _ = nested(g.server, route.Handlers[s.handler])
	}
	l.guardedAfter = !g.public && g.rolesFrom(l.after, nil)&anyGuard != 0
	return l
}

func (g *Gate) roles(routes ...caddyhttp.Route) role { return rolesIn(g.server, 0, routes...) }

func (g *Gate) rolesOf(handlers []caddyhttp.MiddlewareHandler) role {
	return g.roles(caddyhttp.Route{Handlers: handlers})
}

// rolesFrom returns the roles of all that a request has yet to meet, if it has taken some groups.
func (g *Gate) rolesFrom(at *position, groups map[string]struct{}) (roles role) {
	for ; at != nil; at = at.outer {
		roles |= g.rolesOf(at.handlers)
		for _, route := range at.routes {
			if _, taken := groups[route.Group]; !taken {
				roles |= g.roles(route)
			}
		}
	}
	return roles
}

// HasGuards reports whether anything around the handler could turn a client away.
func (g *Gate) HasGuards() bool {
	l := g.layout()
	return l.guardedBefore || l.guardedAfter
}

// Admits reports whether the routes that follow the handler would let in a request that has
// reached it. If the handler answers as it would at another path, standsFor is that path, and
// the client must be let in there too.
func (g *Gate) Admits(r *http.Request, standsFor string) bool {
	if !g.HasGuards() {
		return true
	}
	l, top := g.layout(), position{routes: g.server.Routes}
	if standsFor != "" && !g.newTrial(r, siteGuards).start(top, g.restart(r, standsFor)) {
		return false
	}
	if !l.guardedAfter {
		return true
	}
	t := g.newTrial(r, allGuards)
	if l.after != nil {
		matched, _ := r.Context().Value(groupsKey).(map[string]struct{})
		maps.Copy(t.groups, matched)
		t.reached = true
		return t.start(*l.after, g.copyRequest(r))
	}
	// Find the handler's place by following the request again. If that does not lead to it, as
	// in an error route, every guard counts.
	if admitted := t.start(top, g.restart(r, "")); t.reached {
		return admitted
	}
	return g.newTrial(r, noGuards).start(top, g.restart(r, ""))
}

// AnswersClient reports whether the routes would let r's client have the handler's answer to
// another request. Every guard on the way is asked, also one that has let r in.
func (g *Gate) AnswersClient(r *http.Request, method, path string) bool {
	if !g.HasGuards() {
		return true
	}
	original := originalOf(r)
	original.Method, original.URL = method, &url.URL{Path: path}
	r = r.WithContext(context.WithValue(r.Context(), caddyhttp.OriginalRequestCtxKey, original))
	t := g.newTrial(r, noGuards)
	return t.start(position{routes: g.server.Routes}, g.restart(r, path)) && t.reached
}

// Access says how far an anonymous outsider gets.
type Access int

// The site is private with any Access but Open.
const (
	// Open means that the handler answers an outsider.
	Open Access = iota
	// GuardedAfter means that a guard behind the handler refuses, which the option public would skip.
	GuardedAfter
	// GuardedBefore means that an outsider does not get as far as the handler.
	GuardedBefore
)

// outsiderAnswer is the result of an outsider's trial, and the request that it holds for.
type outsiderAnswer struct {
	outsiderRequest
	access Access
	at     time.Time
}

type outsiderRequest struct {
	listener, host, method, path string
	tls                          bool
}

// GuardsPath reports whether the site would turn an outsider away from another path than r's.
func (g *Gate) GuardsPath(r *http.Request, path string) bool {
	if !g.HasGuards() {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), outsiderTimeout)
	defer cancel()
	return !g.newTrial(r, noGuards).start(position{routes: g.server.Routes}, g.asOutsider(ctx, r, path))
}

// IsPrivate reports whether an anonymous outsider would not get the handler's answer to r, or to
// the same request for another path if that is not empty.
func (g *Gate) IsPrivate(r *http.Request, path string) bool {
	return r.TLS != nil && len(r.TLS.PeerCertificates) > 0 || g.Outsider(r, path) != Open
}

// Outsider returns how far an anonymous outsider gets in the routes with a request like r, or
// with one for another path if that is not empty.
func (g *Gate) Outsider(r *http.Request, path string) Access {
	if !g.HasGuards() {
		return Open
	}
	ctx, cancel := context.WithTimeout(context.Background(), outsiderTimeout)
	defer cancel()
	outsider := g.asOutsider(ctx, r, path)
	key := outsiderRequest{host: r.Host, method: outsider.Method, path: outsider.URL.Path, tls: r.TLS != nil}
	if listener, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
		key.listener = listener.String()
	}
	if last := g.last.Load(); last != nil && last.outsiderRequest == key && time.Since(last.at) < outsiderMemory {
		return last.access
	}

	t := &trial{gate: g, groups: map[string]struct{}{}, outsider: func() *http.Request { return outsider }}
	access := Open
	switch admitted := t.start(position{routes: g.server.Routes}, outsider); {
	case !t.reached:
		access = GuardedBefore
	case !admitted:
		access = GuardedAfter
	}
	g.last.Store(&outsiderAnswer{key, access, time.Now()})
	return access
}

// Answers reports whether the routes would let a client have the handler's answer to a request.
func (g *Gate) Answers(ctx context.Context, client AnonymousClient, method, path string) bool {
	if !g.HasGuards() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, outsiderTimeout)
	defer cancel()
	r := client.Request(ctx, &url.URL{Path: path})
	r.Method = method
	r = g.prepare(r)
	t := g.newTrial(r, noGuards)
	return t.start(position{routes: g.server.Routes}, r) && t.reached
}

func (g *Gate) newTrial(r *http.Request, passed passedGuards) *trial {
	outsider := sync.OnceValue(func() *http.Request { return g.asOutsider(context.Background(), r, "") })
	return &trial{gate: g, groups: map[string]struct{}{}, outsider: outsider, passed: passed}
}

// start is like follow, but takes a panic as a refusal. That is how a handler aborts a request.
func (t *trial) start(at position, r *http.Request) (admitted bool) {
	defer func() { _ = recover() }()
	return t.follow(at, r)
}

// asOutsider returns a new request for what r asks for, with nothing of r's client.
func (g *Gate) asOutsider(ctx context.Context, r *http.Request, path string) *http.Request {
	return g.prepare(g.outsiderRequest(ctx, r, path))
}

// prepare gives a new request the variables and placeholders that the server would.
func (g *Gate) prepare(r *http.Request) *http.Request {
	return caddyhttp.PrepareRequest(r, caddy.NewReplacer(), discard{http.Header{}}, g.server)
}

func (g *Gate) outsiderRequest(ctx context.Context, r *http.Request, path string) *http.Request {
	original := originalOf(r)
	listener, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	client := AnonymousClient{Host: r.Host, Listener: listener, TLS: r.TLS != nil, ClientIPHeaders: g.server.ClientIPHeaders}
	outsider := client.Request(ctx, &url.URL{Path: cmp.Or(path, original.URL.Path)})
	outsider.Host = r.Host
	if r.TLS != nil {
		outsider.TLS.ServerName = r.TLS.ServerName
	}
	switch original.Method {
	case http.MethodHead:
	case http.MethodOptions: // Many sites let every preflight in.
		outsider.Method = cmp.Or(r.Header.Get("Access-Control-Request-Method"), http.MethodGet)
	default:
		outsider.Method = original.Method
	}
	return outsider
}

// copyRequest returns a copy of r without its body, which handlers can change with no effect on r.
func (g *Gate) copyRequest(r *http.Request) *http.Request {
	c := r.Clone(r.Context())
	c.Body, c.ContentLength, c.TransferEncoding = http.NoBody, 0, nil
	repl := caddy.NewReplacer()
	c = caddyhttp.PrepareRequest(c, repl, discard{http.Header{}}, g.server)
	// The replacer holds the pointer c, so c has to be changed in place.
	*c = *c.WithContext(context.WithValue(c.Context(), caddyhttp.OriginalRequestCtxKey, originalOf(r)))
	// Earlier handlers may have set placeholders and variables.
	repl.Map(r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).Get)
	maps.Copy(varsOf(c), varsOf(r))
	return c
}

// restart returns a copy of r as it came in, but for another path if that is not empty.
func (g *Gate) restart(r *http.Request, path string) *http.Request {
	original := originalOf(r)
	original.URL = new(*original.URL)
	if path != "" {
		original.URL.Path, original.URL.RawPath = path, ""
		original.RequestURI = original.URL.RequestURI()
	}
	r = r.WithContext(context.WithValue(r.Context(), caddyhttp.OriginalRequestCtxKey, original))
	r.Method, r.URL, r.RequestURI = original.Method, original.URL, original.RequestURI
	return g.copyRequest(r)
}

func originalOf(r *http.Request) http.Request {
	return r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
}

func varsOf(r *http.Request) map[string]any {
	return r.Context().Value(caddyhttp.VarsCtxKey).(map[string]any)
}
