package jsondoc

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// activeType matches the media types that are a script or may contain one, and those whose
// content a browser takes for HTML if it looks like that.
var activeType = regexp.MustCompile(`(html|[/+]xml|xsl|(java|ecma|j|live|vb)script[\d.]*|/unknown|/\*)$|^multipart/`)

// IsScriptURL reports whether ref, which is the value of the named member, can run code in a
// browser. A consumer that shows such a URL as a link would run its publisher's code.
func IsScriptURL(member, ref string) bool {
	scheme, rest, found := strings.Cut(ref, ":")
	if !found {
		return false
	}
	switch normalize(scheme) {
	case "javascript", "vbscript", "livescript", "mocha":
		return true
	case "blob", "filesystem", "jar", "view-source": // These wrap another URL, and no site can publish one.
		return true
	case "data":
		mediaType, _, _ := strings.Cut(rest, ",")
		mediaType, _, _ = strings.Cut(mediaType, ";")
		mediaType = normalize(strings.ReplaceAll(mediaType, "%20", ""))
		// A browser does not run the scripts of an SVG that it shows as an image.
		isImage := mediaType == "image/svg+xml" && (member == "logoUrl" || member == "iconUrl")
		return activeType.MatchString(mediaType) && !isImage
	}
	return false
}

// normalize returns s in lower case and with only visible ASCII. Browsers skip some white
// space and control characters in a URL, and other consumers trim more.
func normalize(s string) string {
	return strings.ToLower(strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return -1
		}
		return r
	}, s))
}

// FindScriptURL returns the first URL that can run code in a member's value, at any depth, or "".
// A URL is the text of a member whose name ends in url or uri, in any case.
func FindScriptURL(member string, value gjson.Result) (ref string) {
	if value.Type == gjson.JSON {
		value.ForEach(func(key, part gjson.Result) bool {
			if key.Type == gjson.String {
				ref = FindScriptURL(key.Str, part)
			} else { // an item of a list
				ref = FindScriptURL(member, part)
			}
			return ref == ""
		})
		return ref
	}
	suffix := member[max(len(member)-len("url"), 0):]
	if (strings.EqualFold(suffix, "url") || strings.EqualFold(suffix, "uri")) && IsScriptURL(member, value.Str) {
		return value.Str
	}
	return ""
}
