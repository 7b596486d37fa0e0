package derive

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/caddyard/caddy-ard/manifest"
)

func openAPI(doc object, mediaType string, at Location) *Document {
	info, all := index(doc["info"]), operations(doc)
	name := title(info)
	isHousekeeping := housekeeping(all, name)
	topics := byTopic(all, isHousekeeping)
	out := single(OpenAPI, manifest.Entry{
		Type:         mediaType,
		DisplayName:  cmp.Or(name, at.nameFor("API")),
		Description:  cmp.Or(description(info["summary"].Str), description(firstParagraph(info["description"].Str))),
		Version:      label(info["version"]),
		Capabilities: operationIDs(all, isHousekeeping, topics),
		Tags:         tagNames(doc, all),
		Queries:      operationQueries(topics),
	}, at)
	out.Endpoints, out.Operation, out.Fingerprint = openAPIEndpoints(doc, at), firstPath(all), openAPIFingerprint(doc, all)
	return out
}

// operationIDs lists all ids if they fit, and otherwise shares the places among the
// topics. Housekeeping gets only the places that are left.
func operationIDs(all []operation, isHousekeeping []bool, topics [][]operation) []string {
	ids := list{max: maxCapabilities}
	if len(all) > maxCapabilities {
		groups := make([]group, len(topics))
		for i, topic := range topics {
			groups[i].weight = len(topic)
			for _, op := range topic {
				groups[i].texts = append(groups[i].texts, op.id)
			}
		}
		ids.add(share(groups)...)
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
		names = append(names, cmp.Or(label(tag.Get("name")), label(tag)))
	}
	uses := map[string]int{}
	for _, op := range all {
		for _, tag := range op.tags {
			if uses[tag]++; uses[tag] == 1 {
				names = append(names, tag)
			}
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return uses[b] - uses[a] })
	tags := list{max: maxTags}
	tags.add(names...)
	return tags.items
}

// operationQueries takes what people wrote first, and then what a framework made of function names.
func operationQueries(topics [][]operation) []string {
	written, generated := make([]group, len(topics)), make([]group, len(topics))
	for i, topic := range topics {
		written[i].weight, generated[i].weight = len(topic), len(topic)
		own := list{max: manifest.MaxQueries}
		for _, op := range topic {
			if own.full() {
				break
			}
			summary := request(op.summary)
			if summary != "" && !restatesName(op) {
				own.add(summary)
			} else if text := request(op.description); text != "" {
				own.add(text)
			} else {
				generated[i].texts = append(generated[i].texts, summary)
			}
		}
		written[i].texts = own.items
	}
	return queries(written, generated)
}

// restatesName reports whether a summary is only the name of the function behind
// the operation. That name is usually in the id too. Where the id was set by
// hand, a capital on every word gives it away, if there is a description.
func restatesName(op operation) bool {
	summary := strings.Join(words(op.summary), "")
	if summary != "" && strings.Contains(strings.Join(words(op.id), ""), summary) {
		return true
	}
	return op.description != "" && !slices.ContainsFunc(strings.Fields(op.summary), func(word string) bool {
		first, width := utf8.DecodeRuneInString(word)
		return !unicode.IsUpper(first) || strings.ContainsFunc(word[width:], func(r rune) bool { return !unicode.IsLower(r) })
	})
}
