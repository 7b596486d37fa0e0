package opensearch

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

const (
	// maxVersions is how many versions of an identifier are kept from one source. Each
	// carries the values of all later ones, so their cost grows with the square.
	maxVersions = 10
	// maxKeyword keeps an identifier or a name below Lucene's limit for a term.
	maxKeyword = 8000
)

// entryCopy is one version of an entry from one source.
type entryCopy struct {
	// JSON is a string, so that OpenSearch returns exactly what it was given.
	JSON      string `json:"json"`
	FirstSeen int64  `json:"first_seen"`
	Source    string `json:"source"`
	Authority int    `json:"authority"`
	details
}

// details is what the registry knows of an entry besides its JSON.
type details struct {
	Submitter string `json:"submitter,omitempty"`
	Endpoint  string `json:"endpoint,omitempty"`
	// State is empty for index.Unchecked.
	State index.State `json:"state,omitempty"`
	// Tools is the JSON of a list of index.Tool. As a string it can be compared, and OpenSearch need not parse it.
	Tools     string `json:"tools,omitempty"`
	ToolCount int    `json:"tool_count,omitempty"`
}

func detailsOf(e index.Entry) details {
	d := details{Submitter: e.Submitter, Endpoint: e.Endpoint, ToolCount: len(e.Tools)}
	if e.State != index.Unchecked {
		d.State = e.State
	}
	if len(e.Tools) > 0 {
		encoded, _ := json.Marshal(e.Tools) // They hold only strings.
		d.Tools = string(encoded)
	}
	return d
}

func (d details) tools() (tools []index.Tool) {
	_ = json.Unmarshal([]byte(d.Tools), &tools) // It fails only for the empty text, which stands for none.
	return tools
}

func copyOf(source string, e index.Entry) entryCopy {
	return entryCopy{string(e.JSON), e.FirstSeen.UnixMilli(), source, e.Authority, detailsOf(e)}
}

// parsedCopy is an entryCopy with the members that it is sorted by.
type parsedCopy struct {
	*index.Doc
	stored entryCopy
}

func (c entryCopy) parse() parsedCopy {
	doc := index.NewDoc(c.Source, index.Entry{
		JSON: []byte(c.JSON), FirstSeen: time.UnixMilli(c.FirstSeen), Authority: c.Authority,
		Submitter: c.Submitter, Endpoint: c.Endpoint, State: c.State,
	})
	c.JSON = doc.JSON // so that the text is in memory once
	return parsedCopy{doc, c}
}

// storedEntry is the stored member of an entry's document.
type storedEntry struct {
	// Shown is what a search returns. It is zero in a document that is about to be deleted.
	Shown entryCopy `json:"shown,omitzero"`
	// Others has the identifier's other copies, in the order of index.CompareCopies.
	Others []entryCopy `json:"others,omitempty"`
	// Older is the highest number of roleOlder documents that the identifier has had.
	Older int `json:"older,omitempty"`
}

func (s storedEntry) copies() []entryCopy {
	if s.Shown.JSON == "" {
		return nil
	}
	return append([]entryCopy{s.Shown}, s.Others...)
}

// entryID and olderID return the IDs of an identifier's documents.
func entryID(identifier string) string { return hash(identifier) }

func olderID(entryID string, n int) string { return entryID + "-" + strconv.Itoa(n) }

// sortCopies puts the docs of an identifier in order, and drops duplicates and a source's versions beyond maxVersions.
func sortCopies(docs []parsedCopy) []parsedCopy {
	slices.SortFunc(docs, func(a, b parsedCopy) int {
		return cmp.Or(index.CompareCopies(a.Doc, b.Doc), strings.Compare(a.JSON, b.JSON))
	})
	versions := map[string]int{}
	return slices.DeleteFunc(slices.CompactFunc(docs, func(a, b parsedCopy) bool { return a.stored == b.stored }), func(doc parsedCopy) bool {
		versions[doc.Source]++
		return versions[doc.Source] > maxVersions
	})
}

// winningVersions returns those of the sorted docs that are from the winning source.
func winningVersions(docs []parsedCopy) []parsedCopy {
	return slices.DeleteFunc(slices.Clone(docs), func(doc parsedCopy) bool { return doc.Source != docs[0].Source })
}

// latestDocument returns the roleLatest document for an identifier's sorted docs.
func latestDocument(docs []parsedCopy, older int) object {
	if len(docs) == 0 {
		return object{"stored": storedEntry{Older: older}}
	}
	stored := storedEntry{Shown: docs[0].stored, Older: older}
	for _, doc := range docs[1:] {
		stored.Others = append(stored.Others, doc.stored)
	}
	return entryDocument(docs[0], roleLatest, stored)
}

// olderDocument returns the roleOlder document for versions[n]. It is empty if there is no such version.
func olderDocument(versions []parsedCopy, n int) object {
	if n >= len(versions) {
		return object{}
	}
	var newer []object
	for _, doc := range versions[:n] {
		newer = append(newer, filterFields(doc))
	}
	document := entryDocument(versions[n], roleOlder, storedEntry{Shown: versions[n].stored})
	document[newerField] = newer
	return document
}

func entryDocument(doc parsedCopy, role string, stored storedEntry) object {
	document := filterFields(doc)
	document["stored"], document[roleField] = stored, role
	document[keyField], document[sortNameField] = shorten(doc.Identifier, maxKeyword), doc.SortName()
	document[submitterField], document[submittedField] = doc.Submitter, min(len(doc.Submitter), 1)
	terms, frequencies := termsOf(doc.Doc)
	tools, toolTerms := toolDocuments(doc)
	document[termsField], document[frequenciesField], document[toolsField] = append(terms, toolTerms...), frequencies, tools
	return document
}

func filterFields(doc parsedCopy) object {
	fields := object{nameField: shorten(index.Fold(doc.Name), maxKeyword), firstSeenField: doc.FirstSeen, updatedAtField: doc.UpdatedAt}
	for field, keywords := range valuesOf(doc.Doc) {
		fields[field] = keywords
	}
	return fields
}
