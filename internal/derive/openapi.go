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
	info, all, endpoints := membersOf(doc["info"]), readOperations(doc), openAPIEndpoints(doc, at)
	name, bases := title(info), basePaths(endpoints)
	listed := slices.DeleteFunc(slices.Clone(all), func(op operation) bool { return op.internal || at.Exclude.covers(op.route(bases, at)) })
	isHousekeeping := findHousekeeping(listed, name)
	for i, op := range listed {
		isHousekeeping[i] = isHousekeeping[i] || servesSchema(op, at)
	}
	topics := groupByTopic(listed, isHousekeeping)
	queries, queryOf := operationQueries(topics)
	out := newDocument(OpenAPI, manifest.Entry{
		Type:         mediaType,
		DisplayName:  cmp.Or(name, at.fallbackName("API")),
		Description:  cmp.Or(description(info["summary"].Str), description(firstParagraph(info["description"].Str))),
		Version:      shortText(info["version"]),
		Capabilities: operationIDs(listed, isHousekeeping, topics),
		Tags:         tagNames(doc, all, listed),
		Queries:      queries,
	}, at)
	out.Endpoints, out.Operation, out.Fingerprint = endpoints, firstPath(listed), openAPIFingerprint(doc, all)
	out.IsPlumbing = len(listed) == 0 && isGradio(all)

	// Each text is put down to the first operation that has it.
	left := map[string]bool{}
	for _, text := range slices.Concat(queries, out.Self.Capabilities, out.Self.Tags) {
		left[text] = true
	}
	for _, op := range listed {
		var texts []string
		for _, text := range append([]string{queryOf[op.key()], op.id}, op.tags...) {
			if left[text] {
				texts, left[text] = append(texts, text), false
			}
		}
		if len(texts) > 0 {
			out.origins = append(out.origins, origin{op.route(bases, at), texts})
		}
	}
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

// tagNames lists the tags, those with the most operations first. It leaves out a tag that is
// internal, or that has operations of which none is listed.
func tagNames(doc object, all, listed []operation) []string {
	isHidden := internalTags(doc)
	for _, op := range all {
		for _, tag := range op.tags {
			isHidden[tag] = true
		}
	}
	var names []string
	for _, tag := range items(doc["tags"]) {
		names = append(names, cmp.Or(shortText(tag.Get("name")), shortText(tag)))
	}
	uses := map[string]int{}
	for _, op := range listed {
		for _, tag := range op.tags {
			if uses[tag] == 0 {
				names = append(names, tag)
			}
			uses[tag]++
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return isHidden[name] && uses[name] == 0 })
	slices.SortStableFunc(names, func(a, b string) int { return uses[b] - uses[a] })
	tags := uniqueList{max: maxTags}
	tags.add(names...)
	return tags.items
}

// operationQueries makes queries from the operations. It prefers text that a person wrote
// to summaries that a framework generated from function names, and those to two words.
// queryOf has the text that each operation offered, by its key.
func operationQueries(topics [][]operation) (queries []string, queryOf map[string]string) {
	written, generated, short := make([]textGroup, len(topics)), make([]textGroup, len(topics)), make([]textGroup, len(topics))
	queryOf = map[string]string{}
	for i, topic := range topics {
		for _, op := range topic {
			set, text := written, queryFrom(op.summary)
			if !isRequest(text) || summaryIsFunctionName(op) {
				switch described := queryFrom(op.description); {
				case isRequest(described):
					text = described
				case isRequest(text):
					set = generated
				default:
					set, text = short, cmp.Or(text, described)
				}
			}
			if text != "" {
				set[i] = textGroup{len(topic), append(set[i].texts, text)}
				queryOf[op.key()] = text
			}
		}
	}
	return pickQueries(written, generated, short), queryOf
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
