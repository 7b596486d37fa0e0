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
	extensionPattern   = regexp.MustCompile(`\.\w+$`)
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

// isOnHost reports whether a matcher's result is the same for every request to a host.
func isOnHost(matcher any) bool { return scopeOf(matcher) == anyHost }

// dependsOnClient reports whether any matcher in the sets is on the client.
func dependsOnClient(sets ...caddyhttp.MatcherSet) bool {
	return slices.ContainsFunc(sets, func(set caddyhttp.MatcherSet) bool { return slices.ContainsFunc(set, isOnClient) })
}

// widen returns the sets without the matchers that vary in a scope. They match a request if some
// other one within its scope could match.
func widen(sets caddyhttp.MatcherSets, scope Scope) caddyhttp.MatcherSets {
	sets = slices.Clone(sets)
	for i, set := range sets {
		sets[i] = slices.DeleteFunc(slices.Clone(set), func(matcher any) bool { return scopeOf(matcher) <= scope })
	}
	return sets
}

// onSite returns the matchers of a set that are on the host or the scheme.
func onSite(set caddyhttp.MatcherSet) caddyhttp.MatcherSet {
	return slices.DeleteFunc(slices.Clone(set), func(matcher any) bool {
		_, isOnScheme := matcher.(*caddyhttp.MatchProtocol)
		return !isOnScheme && !isOnHost(matcher)
	})
}

// selectsFormat reports whether the sets ask nothing of a client but the format that it speaks,
// such as WebSocket or JSON.
func selectsFormat(sets caddyhttp.MatcherSets) bool {
	for _, matcher := range slices.Concat(sets...) {
		if headers, ok := matcher.(*caddyhttp.MatchHeader); ok {
			for name := range *headers {
				if !slices.Contains([]string{"accept", "connection", "content-type", "upgrade"}, strings.ToLower(name)) {
					return false
				}
			}
		} else if isOnClient(matcher) {
			return false
		}
	}
	return true
}

// selectsScripts reports whether a set has a path matcher such as *.php or /index.php.
func selectsScripts(set caddyhttp.MatcherSet) bool {
	isOther := func(pattern string) bool {
		return !extensionPattern.MatchString(pattern) || strings.HasSuffix(pattern, ".json")
	}
	return slices.ContainsFunc(set, func(matcher any) bool {
		patterns, ok := matcher.(*caddyhttp.MatchPath)
		return ok && !slices.ContainsFunc(*patterns, isOther)
	})
}
