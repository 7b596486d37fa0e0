package opensearch

import "maps"

// mappingVersion rises with each change to the mapping, or to the terms and values
// that are made of an entry. An index of an earlier version is rebuilt, and goes on
// answering until then. An index of a later version is neither read nor written.
const mappingVersion = 2

// An index has three kinds of documents, which roleField tells apart. Of the sources
// that have an identifier, the winning source is the first by index.CompareCopies.
const (
	// roleLatest is the main document for an identifier. Its indexed fields are those of the winning
	// source's latest version. It stores all other copies too, so that one write can change the winner.
	roleLatest = "latest"
	// roleOlder is an earlier version from the winning source. A search returns it only if a filter excludes the later ones.
	roleOlder = "older"
	// roleSource says which identifiers a source has, and whether they have all been written.
	roleSource = "source"
)

// The fields that queries name.
const (
	roleField = "role"
	// keyField is an entry's identifier or a source's name. It breaks ties in every order.
	keyField       = "key"
	sortNameField  = "sort_name"
	nameField      = "name"
	firstSeenField = "first_seen"
	updatedAtField = "updated_at"
	// termsField has the terms that an entry matches. frequenciesField ranks by them.
	termsField       = "terms"
	frequenciesField = "frequencies"
	// newerField has the filter fields of each later version of a roleOlder document.
	newerField = "newer"

	// submittedField is 1 if submitterField is not empty, and otherwise 0.
	submitterField = "submitter"
	submittedField = "submitted"
	// toolsField has a nested document for each tool, with a termsField for its name, a frequenciesField and a shownField.
	toolsField = "tools"
	// shownField is the JSON of what a search returns of a tool.
	shownField = "shown"
)

// addedFields are those that version 1 lacks. Its mapping is strict, so they are left out of
// what is written to such an index, and a query must allow for their absence.
var addedFields = []string{submitterField, submittedField, toolsField}

// mapping returns the index's mapping, which never grows. The members that publishers
// invent are indexed as values of the valueFields.
func mapping(owner string) object {
	keyword, long := object{"type": "keyword"}, object{"type": "long"}
	terms, frequencies := object{"type": "keyword", "doc_values": false}, object{"type": "rank_features"}
	filterFields := object{nameField: keyword, firstSeenField: long, updatedAtField: long}
	for _, field := range valueFields {
		filterFields[field] = keyword
	}
	properties := object{
		roleField: keyword, keyField: keyword,
		sortNameField: object{"type": "keyword", "index": false},
		termsField:    terms, frequenciesField: frequencies,
		newerField:     object{"type": "nested", "properties": filterFields},
		"stored":       object{"type": "object", "enabled": false},
		submitterField: keyword, submittedField: long,
		toolsField: object{"type": "nested", "properties": object{
			termsField: terms, frequenciesField: frequencies,
			shownField: object{"type": "keyword", "index": false, "doc_values": false, "store": true},
		}},
	}
	maps.Copy(properties, filterFields)
	return object{
		"dynamic":    "strict",
		"_meta":      object{"ard_registry": object{"version": mappingVersion, "owner": owner}},
		"_source":    object{"includes": []string{"stored"}},
		"properties": properties,
	}
}
