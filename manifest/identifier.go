package manifest

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/caddyard/caddy-ard/internal/hostname"
)

const (
	urnPrefix = "urn:air:"
	// urnPart is an RFC 8141 name without colons.
	urnPart = `(?:[` + uriPlain + `@/]|%[0-9A-Fa-f]{2})+`
	urnName = urnPart + `(?::` + urnPart + `)?`
)

var (
	urnPattern = regexp.MustCompile(`^` + urnPrefix + `[A-Za-z0-9.\-]+:` + urnName + `$`)
	// longURNPattern allows any number of parts, as the earlier grammar did.
	longURNPattern   = regexp.MustCompile(`^` + urnPrefix + `[A-Za-z0-9.\-]+(?::` + urnPart + `)+$`)
	shortNamePattern = regexp.MustCompile(`^` + urnName + `$`)
	urlAsPublisher   = regexp.MustCompile(`(?i)^(?:` + urnPrefix + `)?https?://([a-z0-9.\-]+)(.*)`)
	// outsideOldGrammar matches the characters that ARD v0.91 allows in an identifier, but
	// that its earlier grammar does not.
	outsideOldGrammar = regexp.MustCompile(`%[0-9A-Fa-f]{2}|[^A-Za-z0-9._:\-]`)
	nonPortableChars  = regexp.MustCompile(`[^A-Za-z0-9._]+`)
)

// Name turns text into a part of an identifier that is valid under both the current
// grammar and the earlier one. The result is empty if text has no usable characters.
func Name(text string) string {
	return strings.Trim(nonPortableChars.ReplaceAllString(text, "-"), "-")
}

// isShortName reports whether id has the form <name>[:<kind>], and is not a URN, a DID or
// a URL.
func isShortName(id string) bool {
	scheme, _, hasColon := strings.Cut(strings.ToLower(id), ":")
	otherScheme := hasColon && (scheme == "urn" || scheme == "did") || strings.Contains(id, "://")
	return !otherScheme && shortNamePattern.MatchString(id)
}

// Publisher returns the domain in the entry's identifier, in lower case. It is empty if
// the identifier has no domain.
func (e Entry) Publisher() string { return publisherOf(e.Identifier) }

// publisherOf returns the domain in an identifier, even if the identifier is invalid.
func publisherOf(id string) string {
	id = strings.ToLower(strings.TrimSpace(id))
	for _, prefix := range []string{urnPrefix, "urn:ai:"} {
		if rest, ok := strings.CutPrefix(id, prefix); ok {
			publisher, _, _ := strings.Cut(rest, ":")
			return publisher
		}
	}
	return ""
}

func (c *checker) checkIdentifier(id string) {
	// This needs its own check, because urn:air:https://example.com:a fits the grammar, with
	// https as its publisher.
	if m := urlAsPublisher.FindStringSubmatch(id); m != nil {
		c.add(Error, codeInvalidID, memberIdentifier, "identifier "+quote(id)+" has a URL where a bare domain belongs",
			"write "+quote(urnPrefix+strings.ToLower(m[1])+":"+cmp.Or(Name(m[2]), "<name>")))
		return
	}
	publisher := publisherOf(id)
	normal, _ := hostname.Normalize(publisher)
	switch {
	case urnPattern.MatchString(id) && normal == publisher:
		c.checkPublisher(memberIdentifier, id)
	case c.isCrawled && longURNPattern.MatchString(id) && normal == publisher:
		c.checkPublisher(memberIdentifier, id)
		c.reportBadIdentifier(Warning, codeColons, id, normal)
	case isShortName(id) && c.site.Publisher == "" && c.author != remoteServer:
		// Complete will expand the name once the site is known.
	default:
		c.reportBadIdentifier(Error, codeInvalidID, id, normal)
		return
	}
	if at := outsideOldGrammar.FindStringIndex(id); at != nil {
		c.add(Warning, codeSlash, memberIdentifier, "the identifier has a "+id[at[0]:at[0]+1]+", for which some consumers drop the whole manifest",
			"write "+quote(outsideOldGrammar.ReplaceAllString(id, ".")))
	}
}

// reportBadIdentifier reports id, and suggests the nearest valid spelling.
func (c *checker) reportBadIdentifier(severity Severity, code Code, id, publisher string) {
	parts := strings.Split(id, ":")
	problem := "is not urn:air:<publisher>:<name>[:<kind>]"
	prefix := urnPrefix + cmp.Or(publisher, c.site.Publisher, "<your domain>") + ":"
	switch {
	case strings.HasPrefix(id, urnPrefix):
		parts = parts[3:]
		if len(parts) > 2 {
			problem = "has too many colons"
		}
	case len(parts) > 2 && strings.EqualFold(parts[0], "urn"):
		parts = parts[2:]
	case c.author != remoteServer && !c.isCrawled: // A consumer expands no short name.
		prefix, problem = "", "is neither <name>[:<kind>] nor a URN"
	}
	name := "<name>"
	if len(parts) > 0 {
		last := len(parts) - 1
		name = cmp.Or(Name(parts[last]), name)
		if first := Name(strings.Join(parts[:last], ".")); first != "" {
			name = first + ":" + name
		}
	}
	c.add(severity, code, memberIdentifier, "identifier "+quote(id)+" "+problem, "write "+quote(prefix+name))
}

// checkPublisher reports an identifier that claims a domain other than the site's.
func (c *checker) checkPublisher(member, id string) {
	claimed := publisherOf(id)
	if claimed == "" || c.site.Publisher == "" || hostname.EqualIgnoringWWW(claimed, c.site.Publisher) {
		return
	}
	severity := Error
	if c.author == Operator {
		severity = Warning
	}
	c.add(severity, codeForeign, member, "identifier "+quote(id)+" names "+quote(claimed)+", but the publisher is "+c.site.Publisher,
		"start it with "+urnPrefix+c.site.Publisher+":, or publish the entry on the domain that it names")
}
