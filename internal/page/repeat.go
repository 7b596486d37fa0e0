package page

import (
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

func serverOf(r *http.Request) *caddyhttp.Server {
	return r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
}

func hasErrorRoutes(r *http.Request) bool {
	routes := serverOf(r).Errors
	return routes != nil && len(routes.Routes) > 0
}

// asReceived copies a GET for repeat. Call it before the handlers that follow
// have changed the headers.
func asReceived(r *http.Request) *http.Request {
	original := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	again := r.Clone(r.Context())
	again.URL, again.RequestURI, again.Body = new(*original.URL), original.RequestURI, http.NoBody
	return again
}

// repeat answers a request anew, from the server's front door: routes cannot be
// run twice for one request. w must not be inject.Buffered, or a templates
// handler would take its own output for a template.
func repeat(w http.ResponseWriter, r *http.Request) {
	clear(w.Header())
	serverOf(r).ServeHTTP(w, r)
}
