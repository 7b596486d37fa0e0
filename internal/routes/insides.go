package routes

import (
	"net/http"
	"os"
	"reflect"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
)

// IsOnlyChecking reports whether this process provisions a configuration without running it.
// Caddy does not tell a module that, so the command has to.
func IsOnlyChecking() bool {
	return len(os.Args) > 1 && (os.Args[1] == "validate" || os.Args[1] == "adapt")
}

// IsTemplateInclude reports whether a template is fetching part of a page with httpInclude.
func IsTemplateInclude(r *http.Request) bool {
	return r.RemoteAddr == "127.0.0.1:10000" && len(r.Header["Caddy-Templates-Include"]) > 0
}

// UnwrapPassive removes the wrappers that are known to pass on the body as it is.
// Any other, such as a cache's, has to see the unedited page that its ETag stands for.
func UnwrapPassive(w http.ResponseWriter) http.ResponseWriter {
	for isPassive(w) {
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			break
		}
		w = wrapper.Unwrap()
	}
	return w
}

var headersPackage = reflect.TypeFor[headers.Handler]().PkgPath()

// isPassive reports whether w is the wrapper of Caddy's metrics, or that of its
// header directive, whose type is not exported.
func isPassive(w http.ResponseWriter) bool {
	if recorder, ok := w.(caddyhttp.ResponseRecorder); ok {
		return recorder.Buffer() == nil
	}
	t := reflect.TypeOf(w)
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == headersPackage
}
