package robots

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Rules holds the Allow and Disallow lines that apply to one crawler. Its zero value allows
// everything.
type Rules struct {
	rules []rule
	// searches is how many of the rules have a wildcard, and so may read a whole path.
	searches int
}

type rule struct {
	allow bool
	// pattern is in normal form, so every * in it is a wildcard.
	pattern string
	// anchored is set if the pattern has to match up to the end of the path.
	anchored bool
}

var (
	ruleLine     = regexp.MustCompile(lineStart + `(user-agent|allow|disallow)[ \t]*:([^\r\n#]*)`)
	productToken = regexp.MustCompile(`^(?:\*|[\w-]*)`)
)

// Parse returns the rules of the groups that name agent or, if there is none, of the groups
// for * (RFC 9309 section 2.2.1).
func Parse(file []byte, agent string) Rules {
	var own, others Rules
	var named, isOwn, isOthers, inRules bool
	for _, m := range ruleLine.FindAllSubmatch(file, -1) {
		key, value := strings.ToLower(string(m[1])), strings.TrimSpace(string(m[2]))
		if key == "user-agent" {
			if inRules {
				isOwn, isOthers, inRules = false, false, false
			}
			token := productToken.FindString(value)
			isOwn, isOthers = isOwn || strings.EqualFold(token, agent), isOthers || token == "*"
			named = named || isOwn
			continue
		}
		inRules = true
		switch {
		case value == "":
		case isOwn:
			own.add(key == "allow", value)
		case isOthers:
			others.add(key == "allow", value)
		}
	}
	if named {
		return own
	}
	return others
}

func (r *Rules) add(allow bool, pattern string) {
	pattern, anchored := strings.CutSuffix(pattern, "$")
	r.rules = append(r.rules, rule{allow, normalize(pattern), anchored})
	if strings.Contains(pattern, "*") {
		r.searches++
	}
}

// maxSearchBytes limits the number of rules with a wildcard times the length of a path. The
// largest file stays below it for a path of up to 30 bytes.
const maxSearchBytes = 2 << 20

// Allows reports whether u may be fetched. The longest rule that matches decides, and Allow
// wins a tie (RFC 9309 section 2.2.2). A URL that would be too costly to match is refused.
func (r Rules) Allows(u *url.URL) bool {
	path := normalize(strings.ReplaceAll(u.RequestURI(), "*", "%2A"))
	if path == Path {
		return true
	}
	if r.searches*len(path) > maxSearchBytes {
		return false
	}
	allowed, longest := true, 0
	for _, rule := range r.rules {
		length := len(rule.pattern)
		if rule.anchored {
			length++
		}
		if (length > longest || length == longest && rule.allow) && rule.matches(path) {
			allowed, longest = rule.allow, length
		}
	}
	return allowed
}

// matches takes the first match of each piece between wildcards. That leaves the most for
// the later pieces, so it never has to go back.
func (r rule) matches(path string) bool {
	piece, pattern, more := strings.Cut(r.pattern, "*")
	path, ok := strings.CutPrefix(path, piece)
	for ok && more {
		piece, pattern, more = strings.Cut(pattern, "*")
		if r.anchored && !more {
			return strings.HasSuffix(path, piece)
		}
		_, path, ok = strings.Cut(path, piece)
	}
	return ok && (!r.anchored || path == "")
}

// normalize gives all spellings of a path and query one form. It decodes every escape,
// except of a character that would then have a meaning.
func normalize(text string) string {
	var out strings.Builder
	meaningful := "%*/?"
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '?' {
			meaningful = "%*"
		}
		if c == '%' && i+2 < len(text) {
			if n, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
				if strings.IndexByte(meaningful, c) >= 0 {
					out.WriteString(strings.ToUpper(text[i-2 : i+1]))
					continue
				}
			}
		}
		out.WriteByte(c)
	}
	return out.String()
}
