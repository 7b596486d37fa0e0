// Package hostname normalises and compares host names. A name that has been
// through Normalize holds only letters, digits, dots and hyphens, or is an IP
// address, so it is safe in a path, a URL, a header and a JSON string.
package hostname

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"
)

const maxLength = 253

// Normalize returns name in lower case and punycode, without a trailing dot.
// An IPv6 address keeps its brackets. It reports false for anything that is
// neither a DNS name nor an IP address.
func Normalize(name string) (string, bool) {
	// Reject long names early, because encoding punycode takes quadratic time.
	if len(name) > maxLength*utf8.UTFMax {
		return "", false
	}
	if inner, ok := strings.CutPrefix(name, "["); ok {
		inner, closed := strings.CutSuffix(inner, "]")
		addr, err := netip.ParseAddr(inner)
		if !closed || err != nil || !addr.Is6() || addr.Zone() != "" {
			return "", false
		}
		return "[" + addr.String() + "]", true
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		var err error
		if name, err = idna.Lookup.ToASCII(name); err != nil {
			return "", false
		}
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	if !hasValidLabels(name) {
		return "", false
	}
	// RFC 3696 section 2: a top-level domain is never all digits.
	if strings.Trim(name[strings.LastIndexByte(name, '.')+1:], "0123456789") == "" {
		if _, ok := Addr(name); !ok {
			return "", false
		}
	}
	return name, true
}

func hasValidLabels(name string) bool {
	if len(name) > maxLength {
		return false
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || label[0] == '-' || label[len(label)-1] == '-' {
			return false
		}
		for _, c := range []byte(label) {
			if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' {
				return false
			}
		}
	}
	return true
}

// Split splits a Host header into a normalised name and a port. The port is zero if there
// is none.
func Split(hostport string) (name string, port uint16, ok bool) {
	if i := strings.LastIndexByte(hostport, ':'); i > strings.LastIndexByte(hostport, ']') {
		if digits := hostport[i+1:]; digits != "" {
			n, err := strconv.ParseUint(digits, 10, 16)
			if err != nil || n == 0 {
				return "", 0, false
			}
			port = uint16(n)
		}
		hostport = hostport[:i]
	}
	name, ok = Normalize(hostport)
	return name, port, ok
}

// Addr parses name as an IP address, with or without brackets.
func Addr(name string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(strings.Trim(name, "[]"))
	return addr, err == nil
}

// IsDomain reports whether a normalised name is a DNS name with a dot.
func IsDomain(name string) bool {
	_, isAddr := Addr(name)
	return !isAddr && strings.Contains(name, ".")
}

// EqualIgnoringWWW reports whether two normalised names are equal, apart from a leading
// "www.".
func EqualIgnoringWWW(a, b string) bool {
	return a == b || a == "www."+b || b == "www."+a
}

// Within reports whether name is parent or a subdomain of it. A leading "www." is ignored.
func Within(name, parent string) bool {
	return EqualIgnoringWWW(name, parent) || strings.HasSuffix(name, "."+parent)
}

// SameRegisteredDomain reports whether two normalised names share a registered domain.
func SameRegisteredDomain(a, b string) bool {
	domainA, errA := publicsuffix.EffectiveTLDPlusOne(a)
	domainB, errB := publicsuffix.EffectiveTLDPlusOne(b)
	return a == b || errA == nil && errB == nil && domainA == domainB
}

// HasKnownTLD reports whether name ends in a top-level domain that exists.
func HasKnownTLD(name string) bool {
	_, icann := publicsuffix.PublicSuffix(name[strings.LastIndexByte(name, '.')+1:])
	return icann && strings.Contains(name, ".")
}

// RegisteredDomain returns the domain that a normalised name was registered under. An IP address
// or a name of one label stands for itself.
func RegisteredDomain(host string) string {
	if domain, err := publicsuffix.EffectiveTLDPlusOne(host); err == nil && IsDomain(host) {
		return domain
	}
	return host
}

// Reverse returns a name with its labels in reverse order, as com.example for example.com.
func Reverse(name string) string {
	labels := strings.Split(name, ".")
	slices.Reverse(labels)
	return strings.Join(labels, ".")
}
