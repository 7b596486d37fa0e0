package derive

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/caddyard/caddy-ard/manifest"
)

func readOpenAPI(doc object, mediaType string, at Location) *Document {
	info, all := membersOf(doc["info"]), readOperations(doc)
	name := title(info)
	isHousekeeping := findHousekeeping(all, name)
	topics := groupByTopic(all, isHousekeeping)
	out := newDocument(OpenAPI, manifest.Entry{
		Type:         mediaType,
		DisplayName:  cmp.Or(name, at.fallbackName("API")),
		Description:  cmp.Or(description(info["summary"].Str), description(firstParagraph(info["description"].Str))),
		Version:      shortText(info["version"]),
		Capabilities: operationIDs(all, isHousekeeping, topics),
		Tags:         tagNames(doc, all),
		Queries:      operationQueries(topics),
	}, at)
	out.Endpoints, out.Operation, out.Fingerprint = openAPIEndpoints(doc, at), firstPath(all), openAPIFingerprint(doc, all)
	return out
}

// operationIDs returns the operation IDs to use as capabilities. If there are too many,
// each topic gets a share in proportion to its size. Housekeeping operations come last.
func operationIDs(all []operation, isHousekeeping []bool, topics [][]operation) []string {
	ids := uniqueList{max: maxCapabilities}
	if len(all) > maxCapabilities {
		groups := make([]textGroup, len(topics))
		for i, topic := range topics {
			groups[i].weight = len(topic)
			for _, op := range topic {
				groups[i].texts = append(groups[i].texts, op.id)
			}
		}
		ids.add(interleave(groups)...)
	}
	for i, op := range all {
		if !isHousekeeping[i] {
			ids.add(op.id)
		}
	}
	for _, op := range all {
		ids.add(op.id)
	}
	return ids.items
}

// tagNames lists the tags, those with the most operations first.
func tagNames(doc object, all []operation) []string {
	var names []string
	for _, tag := range items(doc["tags"]) {
		names = append(names, cmp.Or(shortText(tag.Get("name")), shortText(tag)))
	}
	uses := map[string]int{}
	for _, op := range all {
		for _, tag := range op.tags {
			if uses[tag] == 0 {
				names = append(names, tag)
			}
			uses[tag]++
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return uses[b] - uses[a] })
	tags := uniqueList{max: maxTags}
	tags.add(names...)
	return tags.items
}

// operationQueries makes queries from the operations. It prefers text that a person wrote
// to summaries that a framework generated from function names.
func operationQueries(topics [][]operation) []string {
	written, generated := make([]textGroup, len(topics)), make([]textGroup, len(topics))
	for i, topic := range topics {
		written[i].weight, generated[i].weight = len(topic), len(topic)
		own := uniqueList{max: manifest.MaxQueries}
		for _, op := range topic {
			if own.full() {
				break
			}
			summary := queryFrom(op.summary)
			if summary != "" && !summaryIsFunctionName(op) {
				own.add(summary)
			} else if text := queryFrom(op.description); text != "" {
				own.add(text)
			} else {
				generated[i].texts = append(generated[i].texts, summary)
			}
		}
		written[i].texts = own.items
	}
	return pickQueries(written, generated)
}

// summaryIsFunctionName reports whether a framework generated an operation's summary from
// the name of its function. The operation ID usually contains that name too. If the ID was
// set by hand, the sign is a capital letter on every word, which only counts if there is a
// description to use instead.
func summaryIsFunctionName(op operation) bool {
	summary := strings.Join(words(op.summary), "")
	if summary != "" && strings.Contains(strings.Join(words(op.id), ""), summary) {
		return true
	}
	return op.description != "" && !slices.ContainsFunc(strings.Fields(op.summary), func(word string) bool {
		first, width := utf8.DecodeRuneInString(word)
		return !unicode.IsUpper(first) || strings.ContainsFunc(word[width:], func(r rune) bool { return !unicode.IsLower(r) })
	})
}
