package manifest

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

// This is the grammar of RFC 3986. It is needed because net/url accepts many URLs that
// validators reject.
const (
	uriPlain = `A-Za-z0-9._~!$&'()*+,;=\-`
	uriPchar = `(?:[` + uriPlain + `:@]|%[0-9A-Fa-f]{2})`
	uriTail  = `(?:[` + uriPlain + `:@/?]|%[0-9A-Fa-f]{2})*`
	uriPath  = `(?:[` + uriPlain + `:@/]|%[0-9A-Fa-f]{2})*`
)

var (
	uriPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.\-]*:` +
		`(?://(?:[` + uriPlain + `:%]*@)?(?:\[[0-9A-Fa-f:.]+\]|[` + uriPlain + `]*)(?::\d*)?(?:/` + uriPath + `)?|/?` + uriPchar + uriPath + `)` +
		`(?:\?` + uriTail + `)?(?:#` + uriTail + `)?$`)
	authorityPattern = regexp.MustCompile(`^((?:[A-Za-z][A-Za-z0-9+.\-]*:)?//(?:[^/?#@]*@)?)(\[[^\]/]*\]|[^/?#:]*)`)
	hostPortPattern  = regexp.MustCompile(`^[A-Za-z0-9.\-]+:\d+(?:/|$)`)
)

// parseURI parses an absolute URI that every consumer will accept.
func parseURI(s string) (*url.URL, bool) {
	u, err := url.Parse(s)
	if err != nil || !uriPattern.MatchString(s) || lacksScheme(s) {
		return nil, false
	}
	return u, u.Hostname() != "" || u.Scheme != "http" && u.Scheme != "https"
}

// lacksScheme reports whether s is a URL without its scheme, such as
// "example.com/card.json" or "localhost:8080/card.json". net/url would read the first as a
// path, and the second as having the scheme localhost.
func lacksScheme(s string) bool {
	first, _, hasPath := strings.Cut(s, "/")
	if name, ok := hostname.Normalize(first); ok && hasPath {
		_, isAddr := hostname.Addr(name)
		return isAddr || hostname.HasKnownTLD(name)
	}
	return hostPortPattern.MatchString(s)
}

// resolve makes a relative reference absolute. It returns anything else unchanged, so that
// Check can report it if it is invalid.
func resolve(origin, ref string) string {
	if origin == "" || ref == "" {
		return ref
	}
	base, baseErr := url.Parse(origin + "/")
	u, err := url.Parse(ref)
	if baseErr != nil || err != nil || u.IsAbs() || lacksScheme(ref) || encodeURL(ref, isForbidden) != ref {
		return ref
	}
	return base.ResolveReference(u).String()
}

func isSpaceOrNonASCII(c byte) bool { return c == ' ' || c >= utf8.RuneSelf }

func isForbidden(c byte) bool {
	return c <= ' ' || c >= 0x7f || strings.IndexByte("\"<>[\\]^`{|}", c) >= 0
}

// encodeURL converts the host of ref to punycode. In the rest of ref, it percent-encodes
// the bytes for which shouldEncode returns true.
func encodeURL(ref string, shouldEncode func(byte) bool) string {
	ref = strings.TrimSpace(ref)
	var out strings.Builder
	if m := authorityPattern.FindStringSubmatch(ref); m != nil {
		host := m[2]
		if ascii, ok := hostname.Normalize(host); ok && utf8.RuneCountInString(host) != len(host) {
			host = ascii
		}
		out.WriteString(m[1] + host)
		ref = ref[len(m[0]):]
	}
	for _, c := range []byte(ref) {
		if shouldEncode(c) {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// checkScripts looks for a URL that can run code anywhere in a member's value.
func (c *checker) checkScripts(member string, value gjson.Result) {
	if ref := jsondoc.FindScriptURL(member, value); ref != "" {
		c.refuseScript(member, ref)
	}
}

func (c *checker) refuseScript(member, ref string) {
	c.add(Error, codeScheme, member, "the URL "+quote(ref)+" can run code in a browser that opens it", "write an https:// URL")
}

func (c *checker) checkURL(member, ref string) {
	if ref == "" {
		return
	}
	if jsondoc.IsScriptURL(member, ref) {
		c.refuseScript(member, ref)
		return
	}
	if u, ok := parseURI(ref); ok {
		if u.Scheme != "https" && u.Scheme != "http" && u.Scheme != "data" {
			c.add(Warning, codeScheme, member, member+" has the scheme "+quote(u.Scheme)+", which few consumers can fetch", "write https://, unless that scheme is meant")
		}
		name, _, ok := hostname.Split(u.Host)
		if ok && c.site.Publisher != "" && !hostname.IsPrivate(c.site.Publisher) && hostname.IsPrivate(name) {
			c.add(Warning, codePrivateURL, member, member+" "+quote(ref)+" cannot be reached from the internet", "use the document's public URL")
		}
		return
	}
	const anyOrigin = "https://example.com"
	_, relative := parseURI(resolve(anyOrigin, ref))
	if relative && c.site.Origin == "" && c.author != remoteServer {
		return // Complete will resolve the URL once the site is known.
	}
	fix := "write a full URL such as " + anyOrigin + "/card.json, and percent-encode any %, # or [ that is meant as text"
	switch encoded := encodeURL(ref, isForbidden); {
	case relative:
		fix = "put the site's scheme and host in front: consumers do not resolve relative URLs"
	case lacksScheme(ref):
		fix = "write " + quote("https://"+ref) + ", or start a path with /"
	case encoded != ref:
		fix = "write " + quote(encoded)
	}
	c.add(Error, codeInvalidURL, member, member+" "+quote(ref)+" is not a valid absolute URL", fix)
}
