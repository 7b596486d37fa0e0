package opensearch

import (
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

func equals(field, value string) object { return object{"term": object{field: value}} }

// anyOf returns a terms query, which counts as one clause however many values it has.
func anyOf(field string, values ...string) object {
	return object{"terms": object{field: append([]string{}, values...)}}
}

func allOf(filters ...object) object { return object{"bool": object{"filter": filters}} }

// conditionFilter returns the filter that selects, for each identifier, the latest version that passes a query's conditions.
func conditionFilter(q index.Query) object {
	own := conditions(q, "")
	if len(own) == 0 {
		return equals(roleField, roleLatest)
	}
	return object{"bool": object{
		"filter":   append(own, anyOf(roleField, roleLatest, roleOlder)),
		"must_not": object{"nested": object{"path": newerField, "query": allOf(conditions(q, newerField+".")...), "score_mode": "none"}},
	}}
}

// conditions returns a filter for each condition of a query except its text. parent is a prefix for the field names.
func conditions(q index.Query, parent string) (filters []object) {
	for _, f := range q.Filters {
		at := locate(f.Key)
		var keywords []string
		for _, value := range f.Values {
			keywords = append(keywords, at.keyword(f.Key.Normalize(value)))
			if f.Key.Path == index.TagsKey { // An index of version 1 has kept their case.
				keywords = append(keywords, at.keyword(value))
			}
		}
		filters = append(filters, anyOf(parent+at.field, keywords...))
	}
	if len(q.Names) > 0 {
		filters = append(filters, containsAny(parent+nameField, q.Names))
	}
	if !q.SeenAfter.IsZero() {
		filters = append(filters, object{"range": object{parent + firstSeenField: object{"gt": q.SeenAfter.UnixMilli()}}})
	}
	if !q.UpdatedAfter.IsZero() {
		filters = append(filters, object{"range": object{parent + updatedAtField: object{"gt": q.UpdatedAfter.UnixMilli()}}})
	}
	return filters
}

var escapeWildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

// containsScript is fixed. The texts reach it as parameters.
const containsScript = `def values = doc[params.field];
if (values.size() == 0) return false;
String name = values.value;
for (String part : params.parts) if (name.contains(part)) return true;
return false;`

func containsAny(field string, names []string) object {
	var parts []string
	var wildcards []object
	for _, name := range names {
		part := index.Fold(name)
		parts = append(parts, part)
		wildcards = append(wildcards, object{"wildcard": object{field: object{"value": "*" + escapeWildcards.Replace(part) + "*"}}})
	}
	// Wildcards are faster than a script, but Lucene refuses many of them, or a long one.
	const maxWildcards, maxLength = 16, 100
	if len(parts) > maxWildcards || slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxLength }) {
		return object{"script": object{"script": object{"source": containsScript, "params": object{"field": field, "parts": parts}}}}
	}
	return object{"bool": object{"should": wildcards}}
}
