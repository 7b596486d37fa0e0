package derive

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/caddyard/caddy-ard/manifest"
)

// candidate is a text that may become a query.
type candidate struct {
	text  string
	stems []string
	// group is the index of its group, and place its index in that.
	group, place int
	// novelty starts at 1, and falls with each chosen query that shares words with it.
	novelty float64
}

// pickQueries picks up to manifest.MaxQueries texts that differ from each other. A later
// set of groups is only used if the earlier sets have too few.
//
// Each group gets a share in proportion to its weight, as in interleave, and its first texts
// are preferred. Both count for less than being unlike the texts that are already chosen.
func pickQueries(sets ...[]textGroup) (queries []string) {
	var chosen []candidate
	for _, groups := range sets {
		start := len(chosen)
		if start == manifest.MaxQueries {
			break
		}
		candidates, taken := candidatesOf(groups), make([]int, len(groups))
		for _, c := range chosen {
			candidates = discountSimilar(candidates, c)
		}
		share := func(group, earlier int) float64 { return float64(groups[group].weight) / float64(2*earlier+1) }
		score := func(c candidate) float64 {
			// This falls from 1 towards 0.4, so that even a group's last text can be chosen.
			preference := 0.4 + 0.6/(1+float64(c.place)/4)
			return share(c.group, taken[c.group]) * preference * c.novelty
		}
		for len(candidates) > 0 && len(chosen) < manifest.MaxQueries {
			best := slices.MaxFunc(candidates, func(a, b candidate) int { return cmp.Compare(score(a), score(b)) })
			chosen, candidates = append(chosen, best), discountSimilar(candidates, best)
			taken[best.group]++
		}
		slices.SortFunc(chosen[start:], func(a, b candidate) int {
			return cmp.Or(cmp.Compare(share(b.group, b.place), share(a.group, a.place)), a.group-b.group)
		})
	}
	for _, c := range chosen {
		queries = append(queries, c.text)
	}
	return queries
}

func candidatesOf(groups []textGroup) (candidates []candidate) {
	for i, g := range groups {
		for place, text := range g.texts[:min(len(g.texts), maxItems-len(candidates))] {
			text = shorten(text, maxQuery)
			candidates = append(candidates, candidate{text: text, stems: stems(text), group: i, place: place, novelty: 1})
		}
	}
	return candidates
}

// discountSimilar lowers the novelty of each candidate by the share of its words that it has
// in common with a chosen one. It removes those that say the same.
func discountSimilar(candidates []candidate, chosen candidate) []candidate {
	for i, c := range candidates {
		shared := 0
		for _, stem := range c.stems {
			if slices.Contains(chosen.stems, stem) {
				shared++
			}
		}
		all := len(c.stems) + len(chosen.stems) - shared
		if shared == all {
			candidates[i].novelty = 0
		} else if similar := float64(shared) / float64(all); c.group == chosen.group {
			candidates[i].novelty *= (1 - similar) * (1 - similar)
		} else {
			// Another group is about something else, so a shared verb hardly matters.
			candidates[i].novelty *= 1 - similar*similar
		}
	}
	return slices.DeleteFunc(candidates, func(c candidate) bool { return c.novelty == 0 })
}

// typicalFirst sorts texts that are too many to all become queries. Those whose words are
// common in the others come first, because they stand for more of the service. The very
// first keeps its place, since authors tend to begin with what the service is for.
func typicalFirst(texts []string) []string {
	if len(texts) <= manifest.MaxQueries {
		return texts
	}
	stemsOf, uses := map[string][]string{}, map[string]float64{}
	for _, text := range texts {
		stemsOf[text] = stems(text)
	}
	for _, own := range stemsOf {
		for _, stem := range own {
			uses[stem]++
		}
	}
	typical := map[string]float64{}
	for text, own := range stemsOf {
		for _, stem := range own {
			typical[text] += math.Log(uses[stem]) / float64(len(own))
		}
	}
	slices.SortStableFunc(texts[1:], func(a, b string) int { return cmp.Compare(typical[b], typical[a]) })
	return texts
}

var stopWords = setOf("a an the of for in on at by with and or its this that is are")

// stems returns the set of a text's words, each cut so that most forms of a word are equal.
// In Chinese and Japanese, each character counts as a word.
func stems(text string) (out []string) {
	const length = 7
	for _, word := range words(text) {
		switch {
		case stopWords[word]:
		case strings.ContainsFunc(word, func(r rune) bool {
			return r > unicode.MaxASCII && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana)
		}):
			out = append(out, strings.Split(word, "")...)
		case strings.ContainsFunc(word, func(r rune) bool { return r < 'a' || r > 'z' }):
			out = append(out, word)
		default:
			out = append(out, prefixBytes(strings.TrimSuffix(word, "s"), length))
		}
	}
	slices.Sort(out)
	return slices.Compact(out)
}
