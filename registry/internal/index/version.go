package index

import (
	"regexp"
	"strings"
)

var versionPart = regexp.MustCompile(`\d+|\pL+`)

// compareVersions orders versions as Semantic Versioning does, and gives dates and
// other schemes the order that people expect: 1.10 follows 1.9, and 2.0-rc1 precedes 2.0.
func compareVersions(a, b string) int {
	const maxLength = 64 // Sorting compares each version many times.
	parts := func(version string) []string {
		version = version[:min(len(version), maxLength)]
		version, _, _ = strings.Cut(strings.TrimPrefix(strings.ToLower(version), "v"), "+")
		return versionPart.FindAllString(version, -1)
	}
	// kind orders the part at i. A further word makes a version earlier, as in 2.0-rc1, and a further number makes it later.
	kind := func(parts []string, i int) int {
		switch {
		case i >= len(parts):
			return 0
		case parts[i][0] <= '9':
			return 1
		}
		return -1
	}
	as, bs := parts(a), parts(b)
	for i := range max(len(as), len(bs)) {
		if order := kind(as, i) - kind(bs, i); order != 0 {
			return order
		}
		x, y := strings.TrimLeft(as[i], "0"), strings.TrimLeft(bs[i], "0")
		if kind(as, i) > 0 && len(x) != len(y) { // The number with more digits is the greater.
			return len(x) - len(y)
		}
		if order := strings.Compare(x, y); order != 0 {
			return order
		}
	}
	return strings.Compare(a, b)
}
