package routes

import (
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// trial follows one request through the routes as Caddy would, to see whether the site lets it
// in. It runs matchers, guards and the handlers that edit the request, but never the app. The
// request must be the trial's own.
type trial struct {
	gate *Gate
	// outsider returns the same request as an anonymous outsider would make it.
	outsider func() *http.Request
	// groups holds the route groups that have matched.
	groups map[string]struct{}
	// reached is set once the request is past the gate's handler.
	reached bool
	// passed says which guards ahead of the gate's handler have already let this client in, and
	// are not run again.
	passed passedGuards
	// keptOut is set once a matcher on the client has kept the request from an app.
	keptOut bool
	// besideGuard is set while only its host or scheme has kept the request from a guarded app. A
	// client must not get around the guard by asking for a host that has no app.
	besideGuard bool
	// hasFailed, unless it is nil, is set once a guard could not decide.
	hasFailed *atomic.Bool
}

type passedGuards int

const (
	noGuards passedGuards = iota
	// siteGuards are those that apply to every request for the host.
	siteGuards
	allGuards
)

// position is what a request has yet to meet: the rest of a route's handlers or of a list of
// routes, and after those whatever encloses them.
type position struct {
	handlers []caddyhttp.MiddlewareHandler
	routes   caddyhttp.RouteList
	outer    *position
	depth    int
	choice
}

// choice says how the enclosing matchers have led a request to a position.
type choice struct {
	// singledOut is set if they chose it for who the client is, so that any fixed answer is a
	// refusal. forOutsiders is set if an anonymous outsider is among those clients.
	singledOut, forOutsiders bool
	// otherwise is where the request would be if the innermost of them had not matched, and
	// group is the group of that matcher's route.
	otherwise *position
	group     string
	// innermost is the last set of them.
	innermost caddyhttp.MatcherSet
	// conditional is set if any of them is on more than the host.
	conditional bool
}

// follow reports whether the request is let in, from a position on.
func (t *trial) follow(at position, r *http.Request) bool {
	for at.depth <= maxDepth {
		switch {
		case len(at.handlers) > 0:
			handler := at.handlers[0]
			at.handlers = at.handlers[1:]
			return t.meet(handler, at, r)
		case len(at.routes) > 0:
			route := &at.routes[0]
			at.routes = at.routes[1:]
			var ok bool
			if at, ok = t.enter(route, at, r); !ok {
				return false
			}
		case at.outer != nil:
			at = *at.outer
		default:
			return !t.keptOut && !t.besideGuard
		}
	}
	return false
}

// enter returns the position inside a route if that matches, and otherwise after. It returns
// false if a matcher on the client fails.
func (t *trial) enter(route *caddyhttp.Route, after position, r *http.Request) (position, bool) {
	if _, taken := t.groups[route.Group]; taken {
		return after, true
	}
	var set caddyhttp.MatcherSet
	matched := len(route.MatcherSets) == 0
	for i := 0; !matched && i < len(route.MatcherSets); i++ {
		var err error
		set = route.MatcherSets[i]
		// An error ends a real request. That of try_files with =404 is a rule on files alone.
		if matched, err = set.MatchWithError(r); err != nil && dependsOnClient(set) {
			return after, false
		}
	}
	if !matched {
		t.keptOut = t.keptOut || t.reached && t.keepsFromApp(route, r)
		t.besideGuard = t.besideGuard || t.reached && !t.gate.layout().hasOwnHost && t.isGuardedSite(route, r)
		return after, true
	}

	outer := after
	inside := position{handlers: route.Handlers, outer: &outer, depth: after.depth, choice: after.choice}
	if route.Terminal {
		inside.outer = nil
	}
	if route.Group != "" {
		t.groups[route.Group] = struct{}{}
	}
	if len(set) == 0 {
		return inside, true
	}
	hostOnly := !slices.ContainsFunc(set, func(matcher any) bool { return !isOnHost(matcher) })
	inside.innermost, inside.conditional = set, inside.conditional || !hostOnly
	isSite := slices.ContainsFunc(set, isOnHost) && t.hasApp(route)
	t.besideGuard = t.besideGuard && !isSite
	switch {
	case isSite && hostOnly: // The routes of other hosts have no say here.
		return inside, true
	case !dependsOnClient(set):
	case t.admitsOutsider(route):
		inside.singledOut, inside.forOutsiders = true, true
	case t.hasApp(route): // A route for insiders that has an app is like a site of its own.
		return inside, true
	default:
		inside.singledOut = true
	}
	inside.otherwise, inside.group = &outer, route.Group
	return inside, true
}

// keepsFromApp reports whether a route that has not matched leads other clients to an app.
func (t *trial) keepsFromApp(route *caddyhttp.Route, r *http.Request) bool {
	if !dependsOnClient(route.MatcherSets...) || !t.hasApp(route) {
		return false
	}
	// Each team may have a directive of its own. One team's is not a guard on another's.
	isSibling := len(route.Handlers) == 1 && reflect.TypeOf(route.Handlers[0]) == reflect.TypeOf(t.gate.handler)
	if isSibling && t.gate.layout().hasOwnClients {
		return false
	}
	if selectsFormat(route.MatcherSets) && t.gate.rolesOf(route.Handlers)&anyGuard == 0 {
		return false
	}
	if matchesOthers, _ := widen(route.MatcherSets, AnyClient).AnyMatchWithError(r); !matchesOthers {
		return false
	}
	// A route that outsiders take, and that turns some requests away, is not one to be kept from.
	return !t.admitsOutsider(route) || t.gate.roles(*route)&(page|refusal) == 0
}

// isGuardedSite reports whether a route leads to a guarded app on another host or scheme.
func (t *trial) isGuardedSite(route *caddyhttp.Route, r *http.Request) bool {
	isThisSite := slices.ContainsFunc(route.MatcherSets, func(set caddyhttp.MatcherSet) bool {
		matched, _ := onSite(set).MatchWithError(r)
		return matched
	})
	roles := t.gate.roles(*route)
	return !isThisSite && roles&content != 0 && roles&anyGuard != 0
}

// hasApp reports whether a route leads to content. A respond directive counts as that only
// inside a block, since "respond @outside" is a refusal whatever its status.
func (t *trial) hasApp(route *caddyhttp.Route) bool {
	isPage := func(handler caddyhttp.MiddlewareHandler) bool { return roleOf(handler) == page }
	return t.gate.roles(*route)&content != 0 && !slices.ContainsFunc(route.Handlers, isPage)
}

// admitsOutsider reports whether an anonymous outsider passes a route's matchers on the client.
func (t *trial) admitsOutsider(route *caddyhttp.Route) bool {
	return slices.ContainsFunc(route.MatcherSets, func(set caddyhttp.MatcherSet) bool {
		onClient := slices.DeleteFunc(slices.Clone(set), func(matcher any) bool { return !isOnClient(matcher) })
		matched, _ := onClient.MatchWithError(t.outsider())
		return matched && len(onClient) > 0
	})
}

// meet reports whether the request is let in by a handler and by what comes after it.
func (t *trial) meet(handler caddyhttp.MiddlewareHandler, after position, r *http.Request) bool {
	if inner, ok := nested(t.gate.server, handler); ok {
		return t.follow(position{routes: inner, outer: &after, depth: after.depth + 1, choice: after.choice}, r)
	}
	isSkipped := !t.reached && (t.passed == allGuards || t.passed == siteGuards && !after.conditional)
	switch kind := roleOf(handler); kind {
	case own:
		if handler == t.gate.handler && !t.reached {
			t.reached = true
			return t.gate.public || t.follow(*after.withoutChoices(), r)
		}
	case app:
		return true
	case page, refusal:
		if after.singledOut && !t.redirectsToHTTPS(handler, after.innermost, r) {
			return false
		}
		t.besideGuard = t.besideGuard && kind != page // This host has a page of its own.
		if after.otherwise == nil {
			// This answer is the same for everyone, but a guard may still follow it.
			return !t.keptOut && !t.besideGuard && t.follow(after, r)
		}
		// A rule on the path alone, such as one for dotfiles, neither guards nor hides a guard.
		delete(t.groups, after.group)
		return t.follow(*after.otherwise, r)
	case editor:
		isTurnedAway := (after.forOutsiders || t.keptOut) && replacesPath(handler)
		return !isTurnedAway && t.run(handler, after, r)
	case guard:
		if !isSkipped {
			return t.run(handler, after, r)
		}
	case plugin:
		if t.isApp(handler, after) {
			return true
		}
		if !isSkipped {
			return t.run(handler, after, r)
		}
	}
	return t.follow(after, r)
}

// redirectsToHTTPS reports whether a handler redirects to HTTPS, and only because a proxy in front
// of Caddy has not said that the request came that way. That turns nobody away.
func (t *trial) redirectsToHTTPS(handler caddyhttp.MiddlewareHandler, set caddyhttp.MatcherSet, r *http.Request) bool {
	h, ok := handler.(*caddyhttp.StaticResponse)
	if !ok || !strings.HasPrefix(h.Headers.Get("Location"), "https://") {
		return false
	}
	secure := t.gate.copyRequest(r)
	secure.Header.Set("X-Forwarded-Proto", "https")
	secure.Header.Set("Cf-Visitor", `{"scheme":"https"}`)
	matched, err := set.MatchWithError(secure)
	return !matched && err == nil
}

// withoutChoices returns a copy of a position that no matcher has chosen. The matchers that
// lead to the gate's own handler have no say in what guards it.
func (p *position) withoutChoices() *position {
	if p == nil {
		return nil
	}
	return &position{handlers: p.handlers, routes: p.routes, outer: p.outer.withoutChoices(), depth: p.depth}
}

var guardName = regexp.MustCompile(`auth|guard|jwt|login|oidc|saml|sso`)

// isApp reports whether a plugin is the app, and so must not be run. It is if it serves scripts
// such as *.php, or if nothing is behind it that it could guard.
func (t *trial) isApp(handler caddyhttp.MiddlewareHandler, after position) bool {
	if guardName.MatchString(caddy.GetModuleName(handler)) {
		return false
	}
	return selectsScripts(after.innermost) || t.gate.rolesFrom(&after, t.groups)&content == 0
}

// run calls a handler with a response that is discarded. The request is let in only if the
// handler passes it on, and what comes after lets it in too.
func (t *trial) run(handler caddyhttp.MiddlewareHandler, after position, r *http.Request) bool {
	// A plugin may call next in a goroutine that outlives it, so the trial goes on in a copy.
	rest := *t
	rest.groups = maps.Clone(t.groups)
	var outcome atomic.Pointer[trial]
	var admitted atomic.Bool
	continueAt := func(at position) caddyhttp.HandlerFunc {
		return func(_ http.ResponseWriter, r *http.Request) error {
			admitted.Store(rest.follow(at, r))
			outcome.Store(&rest)
			return nil
		}
	}
	if forwardAuth, ok := handler.(*reverseproxy.Handler); ok {
		handler = withSuccessRoutes(forwardAuth, func(routes caddyhttp.RouteList) caddyhttp.Handler {
			return continueAt(position{routes: routes, outer: &after, depth: after.depth + 1, choice: after.choice})
		})
	}
	w := &statusWriter{discard: discard{http.Header{}}}
	err := unlogged(handler).ServeHTTP(w, r, continueAt(after))
	if done := outcome.Load(); done != nil {
		t.reached = done.reached
	} else {
		t.noteFailure(r, int(w.status.Load()), err)
	}
	return err == nil && admitted.Load()
}

// withSuccessRoutes returns a copy of forward_auth that calls replace's handler in the place of
// the routes for a 2xx, which may have the app in them. Any other response admits nobody, unless
// its block passes the request on, as for an optional login. The copy's requests do not count in
// health checks.
func withSuccessRoutes(forwardAuth *reverseproxy.Handler, replace func(caddyhttp.RouteList) caddyhttp.Handler) *proxy {
	copied := &proxy{*forwardAuth}
	copied.HandleResponse = slices.Clone(forwardAuth.HandleResponse)
	for i, rh := range copied.HandleResponse {
		var instead caddyhttp.Handler = noHandler
		if continuesAfterSuccess(forwardAuth, rh) || rh.Routes != nil && passesOn(rh) {
			instead = replace(rh.Routes)
		}
		copied.HandleResponse[i].Routes = routesOf(lastHandler{instead})
	}
	return copied
}

// lastHandler lets a route end in any handler.
type lastHandler struct{ handler caddyhttp.Handler }

// CaddyModule is needed because Caddy asks a route's first handler for its name.
func (lastHandler) CaddyModule() caddy.ModuleInfo { return caddyhttp.Subroute{}.CaddyModule() }

func (h lastHandler) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	return h.handler.ServeHTTP(w, r)
}

// discard is a response that goes nowhere.
type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}
func (discard) Flush()                      {}
