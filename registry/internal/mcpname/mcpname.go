// Package mcpname maps the names of the MCP Registry API to ARD identifiers, and back:
// com.example/tides is urn:air:example.com:tides.
package mcpname

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/hostname"
)

const (
	urnPrefix = "urn:air:"
	maxLength = 200
)

var namePattern = regexp.MustCompile(`^([a-zA-Z0-9.-]+)/([a-zA-Z0-9._-]+)$`)

// escape and unescape spell the characters that an identifier may have, and a name may not.
var escape, unescape = func() (*strings.Replacer, *strings.Replacer) {
	there, back := []string{":", "--"}, []string{"--", ":"}
	for _, c := range "~!$&'()*+,;=@/%" {
		code := fmt.Sprintf("_%X", c)
		there, back = append(there, string(c), code), append(back, code, string(c))
	}
	return strings.NewReplacer(there...), strings.NewReplacer(back...)
}()

// Identifier returns the identifier of the server with a name. Its domain is in lower case, so
// io.github.Foo/bar and io.github.foo/bar have the same. It reports false if the name is invalid,
// or its namespace is not a host name in reverse.
func Identifier(name string) (string, bool) {
	if len(name) > maxLength {
		return "", false
	}
	parts := namePattern.FindStringSubmatch(name)
	if parts == nil {
		return "", false
	}
	publisher := hostname.Reverse(strings.ToLower(parts[1]))
	if normal, _ := hostname.Normalize(publisher); normal != publisher {
		return "", false
	}
	return urnPrefix + publisher + ":" + parts[2], true
}

// Name returns the name of the entry with an identifier. The colon before a kind becomes "--", and
// other punctuation an underscore and its code. It reports false if there is no valid name from
// which Identifiers leads back, as when the identifier is too long.
func Name(identifier string) (string, bool) {
	publisher, rest, _ := strings.Cut(strings.TrimPrefix(identifier, urnPrefix), ":")
	lower := strings.ToLower(publisher)
	name := hostname.Reverse(lower) + "/" + escape.Replace(rest)
	if !slices.Contains(Identifiers(name), urnPrefix+lower+":"+rest) {
		return "", false
	}
	return name, true
}

// Identifiers returns the identifiers that a name may stand for: none, one or two. All have the
// same publisher. If entries exist for both, the name belongs to the first.
func Identifiers(name string) []string {
	literal, ok := Identifier(name)
	if !ok {
		return nil
	}
	start := strings.LastIndexByte(literal, ':') + 1
	return slices.Compact([]string{literal, literal[:start] + unescape.Replace(literal[start:])})
}
