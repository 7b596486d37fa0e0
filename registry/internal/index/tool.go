package index

import (
	"bytes"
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

// ToolMemory returns about the most bytes that a tool takes in the embedded index, without its embedding.
func ToolMemory(t Tool) int {
	return 200 + 3*(len(t.Name)+len(t.Description)+len(t.Path)+len(t.Parameters))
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
