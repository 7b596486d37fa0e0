package routes

import (
	"regexp"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
)

var (
	placeholderPattern = regexp.MustCompile(`\{([\w.-]+)\}`)
	callPattern        = regexp.MustCompile(`(\w+)\s*\(`)
)

// scopeOf returns the narrowest scope within which a matcher's result can vary. A matcher that
// it does not know may depend on the client. The parameter's type is that of the items of a
// caddyhttp.MatcherSet.
func scopeOf(matcher any) Scope {
	narrowest := anyHost
	switch m := matcher.(type) {
	case *caddyhttp.MatchHost:
	case *caddyhttp.MatchPath, *caddyhttp.MatchPathRE, *caddyhttp.MatchURLPattern, *caddyhttp.MatchMethod, *caddyhttp.MatchProtocol:
		return AnyRequest
	case *fileserver.MatchFile:
		narrowest = AnyRequest
		for _, found := range placeholderPattern.FindAllStringSubmatch(strings.Join(m.TryFiles, " "), -1) {
			narrowest = min(narrowest, scopeOfPlaceholder(found[1]))
		}
	case *caddyhttp.MatchExpression:
		// An expression reads the request through placeholders, and through functions that are
		// named after matchers.
		for _, name := range m.Placeholders() {
			narrowest = min(narrowest, scopeOfPlaceholder(name))
		}
		for _, call := range callPattern.FindAllStringSubmatch(m.Expr, -1) {
			if module, err := caddy.GetModule("http.matchers." + call[1]); err == nil {
				narrowest = min(narrowest, scopeOf(module.New()))
			}
		}
	case *caddyhttp.MatchNot:
		for _, negated := range slices.Concat(m.MatcherSets...) {
			narrowest = min(narrowest, scopeOf(negated))
		}
	default:
		return AnyClient
	}
	return narrowest
}

// scopeOfPlaceholder is like scopeOf, for the value of a placeholder.
func scopeOfPlaceholder(name string) Scope {
	startsWith := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	switch {
	case startsWith("env.", "http.request.host"):
		return anyHost
	case startsWith("http.request.uri.path", "http.request.orig_uri.path", "http.request.method", "http.request.scheme", "http.matchers.file."):
		return AnyRequest
	}
	return AnyClient
}

// isOnClient reports whether two clients that ask for the same thing can get different
// results from a matcher.
func isOnClient(matcher any) bool { return scopeOf(matcher) <= AnyClient }

// dependsOnClient reports whether any matcher in the sets is on the client.
func dependsOnClient(sets ...caddyhttp.MatcherSet) bool {
	return slices.ContainsFunc(sets, func(set caddyhttp.MatcherSet) bool { return slices.ContainsFunc(set, isOnClient) })
}

// withoutClient returns the sets without their matchers on the client. They match every request
// that some client could make match.
func withoutClient(sets caddyhttp.MatcherSets) caddyhttp.MatcherSets {
	sets = slices.Clone(sets)
	for i, set := range sets {
		sets[i] = slices.DeleteFunc(slices.Clone(set), isOnClient)
	}
	return sets
}

// selectsExtension reports whether a set has a path matcher such as *.php.
func selectsExtension(set caddyhttp.MatcherSet) bool {
	return slices.ContainsFunc(set, func(matcher any) bool {
		patterns, ok := matcher.(*caddyhttp.MatchPath)
		return ok && !slices.ContainsFunc(*patterns, func(pattern string) bool { return !strings.HasPrefix(pattern, "*.") || pattern == "*.json" })
	})
}
