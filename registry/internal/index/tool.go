package index

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Tool is an MCP tool, an OpenAPI operation or an A2A skill of an entry, without its schema.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Method and Path are set for an operation.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	// Parameters holds the names and descriptions of its parameters. It is searched, and never shown.
	Parameters string `json:"parameters,omitempty"`
}

// ToolHit is a tool that matches. Its Parameters may be empty.
type ToolHit struct {
	Tool
	// Relevance runs from 0 to 1. It compares with that of any other tool or entry in the same search.
	Relevance float32
}

// State says whether an entry's server answers.
type State string

// These are the states. The zero value counts as Unchecked.
const (
	Up State = "up"
	// Login means that it answers, and wants credentials.
	Login State = "login"
	// Down means that it has failed twice in a row.
	Down      State = "down"
	Unchecked State = "unchecked"
)

// StateKey is the key by which filters and facets reach an entry's State.
const StateKey = "caddyard:status.state"

// ToolUnit is what a word of a tool's description counts, in the tool's terms and in its length.
const ToolUnit = 10

// maxEntryTerms is how many terms of an entry's display name each of its tools has.
const maxEntryTerms = 6

// Tool returns the terms of a tool, sorted and each once, and the length of its text. entryName is
// the display name of its entry. The terms include the Name of the tool.
func (a Analyzer[T]) Tool(entryName string, t Tool) (counts []TermCount[T], length uint16) {
	counts = make([]TermCount[T], 0, 64)
	terms, total := make([]T, 0, 64), 0
	// weight and repeats are as in textFields.
	add := func(text string, weight uint16, repeats, maxTerms int) {
		terms = terms[:0]
		for _, word := range wordsOf(text, true) {
			terms = a.appendTerm(terms, word)
		}
		terms = terms[:min(len(terms), maxTerms)]
		total += int(weight) * len(terms)
		slices.Sort(terms)
		for i, term := range terms {
			if i < repeats || terms[i-repeats] != term {
				counts = append(counts, TermCount[T]{term, weight})
			}
		}
	}
	add(t.Name, 2*ToolUnit, 1, maxWords)
	add(t.Description, ToolUnit, 3, maxWords)
	add(entryName[:min(len(entryName), maxExactName)], ToolUnit, 1, maxEntryTerms)
	add(t.Path, 0.3*ToolUnit, 1, maxWords)
	add(t.Parameters, 0.3*ToolUnit, 3, maxWords)
	var none T
	if name := a.Name(t.Name); name != none {
		counts = append(counts, TermCount[T]{name, 1})
	}
	return sumByTerm(counts), uint16(min(total, maxWords))
}

// ToolMemory returns the most bytes that a tool takes in the embedded index, without its
// embedding. It takes less if it shares words with other tools.
func ToolMemory(t Tool) int {
	const fixed = 64
	words, size := make([]string, 0, 128), len(t.Method)
	for _, text := range [...]string{t.Name, t.Description, t.Path, t.Parameters} {
		eachWord(text, true, func(word string) { words = append(words, word) })
		size += len(text)
	}
	slices.Sort(words)
	return fixed + size*5/4 + (len(slices.Compact(words))+maxEntryTerms+1)*itemMemory
}

// OwnPrefix starts the names of the members that this registry adds to a result.
const OwnPrefix = "caddyard:"

// WithoutOwnMembers returns an entry without the members that only this registry may write.
func WithoutOwnMembers(entry []byte) []byte {
	if !bytes.Contains(entry, []byte(`\u`)) && !bytes.Contains(bytes.ToLower(entry), []byte(OwnPrefix)) {
		return entry
	}
	var kept []string
	gjson.ParseBytes(entry).ForEach(func(name, value gjson.Result) bool {
		if !strings.HasPrefix(strings.ToLower(name.Str), OwnPrefix) {
			kept = append(kept, name.Raw+":"+value.Raw)
		}
		return true
	})
	return []byte("{" + strings.Join(kept, ",") + "}")
}
