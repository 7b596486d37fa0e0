package routes

import (
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/caddyauth"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	maphandler "github.com/caddyserver/caddy/v2/modules/caddyhttp/map"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
)

// role says what a handler does about letting a client in. Roles are bits, so a value can also
// hold those of many handlers. The zero role is that of a handler that passes every request on.
type role uint8

const (
	// editor changes the request or its variables, which later matchers may read.
	editor role = 1 << iota
	// guard decides who the client is, and then refuses it or calls its next handler.
	guard
	// plugin is a handler from outside Caddy. It may be a guard, an app or neither.
	plugin
	// app answers with the site's content.
	app
	// page is a fixed response with a 2xx status.
	page
	// refusal is any other fixed response, an error or an abort.
	refusal
	// own is a handler of this module.
	own
	// clientRule is not a handler's role. It marks a route whose answer depends on the client.
	clientRule

	// content holds the roles that a guard may stand in front of.
	content = plugin | app | page | own
	// anyGuard holds the roles that could turn a client away.
	anyGuard = guard | plugin | clientRule
)

var caddyPackage = reflect.TypeFor[caddy.Config]().PkgPath()

func roleOf(handler caddyhttp.MiddlewareHandler) role {
	switch h := handler.(type) {
	case *rewrite.Rewrite, *headers.Handler, *caddyhttp.VarsMiddleware, *maphandler.Handler:
		return editor
	case *caddyauth.Authentication:
		return guard
	case *reverseproxy.Handler:
		if slices.ContainsFunc(h.HandleResponse, func(rh caddyhttp.ResponseHandler) bool { return continuesAfterSuccess(h, rh) }) {
			return guard
		}
		return app
	case *fileserver.FileServer:
		if h.PassThru {
			return 0
		}
		if !isSuccess(h.StatusCode) {
			return refusal
		}
		return app
	case *reverseproxy.CopyResponseHandler, *caddyhttp.StaticError:
		return refusal
	case *caddyhttp.StaticResponse:
		switch {
		case h.StatusCode == "103":
			return 0
		case !h.Abort && isSuccess(h.StatusCode):
			return page
		}
		return refusal
	}
	switch name := caddy.GetModuleName(handler); {
	case name == "ard", name == "ard_registry":
		return own
	case name == "metrics", name == "php", name == "cgi", name == "webdav":
		return app
	// These two plugins decide nothing about who may enter, and would count or store a trial.
	case name == "rate_limit", name == "cache":
		return 0
	case strings.HasPrefix(reflect.Indirect(reflect.ValueOf(handler)).Type().PkgPath(), caddyPackage):
		return 0
	}
	return plugin
}

func isSuccess(status caddyhttp.WeakString) bool { return status == "" || status[0] == '2' }

// continuesAfterSuccess reports whether a handle_response block takes a 2xx from the upstream as
// leave to go on, as that of forward_auth does. An app's error page or X-Accel-Redirect does not.
func continuesAfterSuccess(proxy *reverseproxy.Handler, rh caddyhttp.ResponseHandler) bool {
	var statuses []int
	if rh.Match != nil {
		statuses = rh.Match.StatusCode
	}
	namesSuccess := slices.ContainsFunc(statuses, func(status int) bool { return status == 2 || status/100 == http.StatusOK/100 })
	if rh.Routes == nil || rh.StatusCode != "" || len(statuses) > 0 && !namesSuccess {
		return false
	}
	hasApp := (namesSuccess || rh.Match == nil) && proxy.Rewrite != nil && rolesInBlock(rh)&content != 0
	return hasApp || passesOn(rh)
}

// passesOn reports whether a handle_response block leaves the answer to the next handler.
func passesOn(rh caddyhttp.ResponseHandler) bool { return rolesInBlock(rh)&(content|refusal) == 0 }

// rolesInBlock returns the roles in a handle_response block, without those of named routes.
func rolesInBlock(rh caddyhttp.ResponseHandler) role {
	return rolesIn(new(caddyhttp.Server), 0, rh.Routes...)
}

// nested returns the routes that a handler runs, if it is a subroute or invokes a named route.
func nested(server *caddyhttp.Server, handler caddyhttp.MiddlewareHandler) (caddyhttp.RouteList, bool) {
	switch h := handler.(type) {
	case *caddyhttp.Subroute:
		return h.Routes, true
	case *caddyhttp.Invoke:
		if named := server.NamedRoutes[h.Name]; named != nil {
			return caddyhttp.RouteList{*named}, true
		}
	}
	return nil, false
}

// rolesIn returns the roles of all handlers in routes, at any depth.
func rolesIn(server *caddyhttp.Server, depth int, routes ...caddyhttp.Route) (all role) {
	for _, route := range routes {
		var roles role
		for _, handler := range route.Handlers {
			if inner, ok := nested(server, handler); !ok {
				roles |= roleOf(handler)
			} else if depth < maxDepth {
				roles |= rolesIn(server, depth+1, inner...)
			}
		}
		decides := roles&(content|refusal) != 0 || slices.ContainsFunc(route.Handlers, replacesPath) || route.Terminal
		if decides && dependsOnClient(route.MatcherSets...) {
			roles |= clientRule
		}
		all |= roles
	}
	return all
}

// replacesPath reports whether a handler rewrites every request to one path, such as that of a
// maintenance page.
func replacesPath(handler caddyhttp.MiddlewareHandler) bool {
	h, ok := handler.(*rewrite.Rewrite)
	return ok && strings.HasPrefix(h.URI, "/") && !strings.Contains(h.URI, "{")
}
