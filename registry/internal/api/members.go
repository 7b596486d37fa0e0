package api

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

const (
	// namespace is the IRI that the prefix of our own members stands for.
	namespace  = "https://github.com/caddyard/caddy-ard/ns#"
	ownContext = `{"caddyard":"` + namespace + `"}`

	// toolsPerResult is how many of its matching tools a result shows.
	toolsPerResult = 5
	// maxEndpoint is in bytes of JSON. A longer address is left out.
	maxEndpoint = 4096
	// maxOwnMembers is the most bytes that withOwnMembers adds to an entry, tools aside.
	maxOwnMembers = maxEndpoint + 256
)

// Status says whether an entry's server answers, and when that was last checked.
type Status struct {
	State     index.State `json:"state"`
	CheckedAt time.Time   `json:"checkedAt,omitzero"`
}

// StatusOf returns the status of a hit's entry.
func (reg Registry) StatusOf(hit index.Hit) Status {
	if hit.State == "" || hit.State == index.Unchecked {
		return Status{State: index.Unchecked}
	}
	return Status{hit.State, reg.CheckedAt(hit)}
}

// matchingTool is a tool in a result.
type matchingTool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Score       int    `json:"score"`
	Method      string `json:"method,omitempty"`
	Path        string `json:"path,omitempty"`
}

func scoreOf(relevance float32) int { return int(math.Round(100 * float64(relevance))) }

func endpointOf(hit index.Hit) string {
	if index.EscapedLen(hit.Endpoint) > maxEndpoint {
		return ""
	}
	return hit.Endpoint
}

// withOwnMembers returns a hit's entry with what the registry knows about it.
func withOwnMembers(hit index.Hit, status Status) json.RawMessage {
	entry, contexts := splitContext(hit.JSON)
	context := ownContext
	if len(contexts) > 0 { // Of two definitions, the later one holds.
		context = "[" + strings.Join(append(contexts, ownContext), ",") + "]"
	}
	out := append(make([]byte, 0, len(entry)+512), entry[:len(entry)-len("}")]...)
	add := func(name string, value []byte) { out = append(append(out, `,"`+name+`":`...), value...) }
	add("@context", []byte(context))
	if len(hit.Tools) > 0 {
		tools := make([]matchingTool, len(hit.Tools))
		for i, t := range hit.Tools {
			tools[i] = matchingTool{t.Name, t.Description, scoreOf(t.Relevance), t.Method, t.Path}
		}
		add(ardapi.ToolsMember, marshal(tools))
	}
	if endpoint := endpointOf(hit); endpoint != "" {
		add(ardapi.EndpointMember, marshal(endpoint))
	}
	add(ardapi.StatusMember, marshal(status))
	return append(out, '}')
}

// splitContext returns an entry without its @context, and the parts of that context. It leaves out
// the definitions of our own names, and the members that spell one of them in another way.
func splitContext(entry []byte) (rest []byte, contexts []string) {
	mayHave := func(text string) bool { return bytes.Contains(entry, []byte(text)) }
	if !slices.ContainsFunc([]string{`"@context"`, namespace, `\u`, `\/`}, mayHave) {
		return entry, nil
	}
	parsed := gjson.ParseBytes(entry)
	context := parsed.Get(gjson.Escape("@context"))
	for _, part := range context.Array() {
		if part.IsObject() {
			part.Raw = string(without(part, func(term string) bool { return strings.HasPrefix(term+":", index.OwnPrefix) }))
		}
		contexts = append(contexts, part.Raw)
	}
	terms := index.ParseContext(context)
	return without(parsed, func(name string) bool {
		return name == "@context" || strings.HasPrefix(terms.Expand(name), namespace)
	}), contexts
}

// without returns an object without the members whose names drop reports.
func without(object gjson.Result, drop func(name string) bool) []byte {
	out := append(make([]byte, 0, len(object.Raw)), '{')
	object.ForEach(func(name, value gjson.Result) bool {
		if !drop(name.Str) {
			if len(out) > len("{") {
				out = append(out, ',')
			}
			out = append(append(append(out, name.Raw...), ':'), value.Raw...)
		}
		return true
	})
	return append(out, '}')
}

// marshal encodes a value that holds only strings, numbers and valid JSON, and so cannot fail.
// Unlike json.Marshal, it leaves HTML's characters as they are.
func marshal[T any](value T) []byte {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// Shorten cuts text to length characters, and marks the cut with an ellipsis.
func Shorten(text string, length int) string {
	text = strings.TrimSpace(text)
	for i := range text {
		if length--; length < 0 {
			return text[:i] + "…"
		}
	}
	return text
}
