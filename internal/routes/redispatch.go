package routes

import (
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

func serverOf(r *http.Request) *caddyhttp.Server {
	return r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
}

// HasErrorRoutes reports whether the request's server has handle_errors.
func HasErrorRoutes(r *http.Request) bool {
	routes := serverOf(r).Errors
	return routes != nil && len(routes.Routes) > 0
}

// CloneOriginal copies a GET request for Redispatch, with the URL that the client
// sent. Call it before later handlers change the request's headers.
func CloneOriginal(r *http.Request) *http.Request {
	original := originalOf(r)
	clone := r.Clone(r.Context())
	clone.URL, clone.RequestURI, clone.Body = new(*original.URL), original.RequestURI, http.NoBody
	return clone
}

// Redispatch has the server handle r as a new request. Calling the next handler a
// second time would not work, because Caddy remembers which route groups a request
// has matched.
//
// w must not be inject.Buffered, or a templates handler would execute its own output.
func Redispatch(w http.ResponseWriter, r *http.Request) {
	clear(w.Header())
	serverOf(r).ServeHTTP(w, r)
}
