package derive

import (
	"cmp"
	"slices"
)

// group holds the texts of one part of a document, such as a tag or a skill, the best first.
type group struct {
	// weight is how much of the document the part is.
	weight int
	texts  []string
}

// evenly makes groups of equal weight, which take turns.
func evenly(lists ...[]string) []group {
	groups := make([]group, len(lists))
	for i, texts := range lists {
		groups[i] = group{weight: 1, texts: texts}
	}
	return groups
}

// share orders the texts of all groups so that, wherever the result is cut off,
// each group has places in proportion to its weight. It is the Sainte-Laguë method.
func share(groups []group) []string {
	type claim struct {
		text            string
		weight, divisor int
	}
	var claims []claim
	for _, g := range groups {
		for i, text := range g.texts[:min(len(g.texts), maxCapabilities)] {
			claims = append(claims, claim{text, g.weight, 2*i + 1})
		}
	}
	slices.SortStableFunc(claims, func(a, b claim) int { return cmp.Compare(b.weight*a.divisor, a.weight*b.divisor) })
	texts := make([]string, len(claims))
	for i, c := range claims {
		texts[i] = c.text
	}
	return texts
}
