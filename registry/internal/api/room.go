package api

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/federation"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// addedMembers is what a reply adds to an entry, besides the URL of its source.
const addedMembers = `,"score":100,"source":"",`

// room is how long the reply to a search may be.
type room struct {
	bytes int
	// isForModel is set if results are rather shortened than left to the next page.
	isForModel bool
}

func sizeOf(result federation.Result) int {
	return len(result.Entry) + len(addedMembers) + index.EscapedLen(result.Source)
}

// fit adds our own members to a reply's results, and returns how many of them fit. The first always
// does, because it is cut down to its name if need be.
func (reg Registry) fit(reply *searchReply, space room) int {
	plain, results := slices.Clone(reply.results), reply.results
	reply.results = nil
	left := space.bytes - len(reply.encode())
	reply.results = results
	total := 0
	for i := range results {
		results[i].Entry = reg.entryOf(plain[i])
		total += sizeOf(results[i])
	}

	if space.isForModel && total > left {
		note := "Large members, such as data, are left out of some results. GET " + reg.Base +
			"/agents/<identifier> has a whole entry of this registry, and POST " + reg.Base + "/search has all results whole."
		reply.notes = append(reply.notes, note)
		left -= len(`,"notes":[""]`) + index.EscapedLen(note)
		order := make([]int, len(results))
		for i := range order {
			order[i] = i
		}
		for _, shorten := range []func(federation.Result) federation.Result{withoutData, inBrief} {
			slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(sizeOf(results[b]), sizeOf(results[a])) })
			for _, i := range order {
				if total > left {
					total -= sizeOf(results[i])
					results[i].Entry = reg.entryOf(shorten(plain[i]))
					total += sizeOf(results[i])
				}
			}
		}
	}

	for i := range results {
		if i == 0 && sizeOf(results[0]) > left {
			results[0].Entry = marshal(nameOf(plain[0].Entry))
		}
		if left -= sizeOf(results[i]); left < 0 && i > 0 {
			return i
		}
	}
	return len(results)
}

// entryOf returns a result's entry, with our own members if it is from our own index.
func (reg Registry) entryOf(result federation.Result) json.RawMessage {
	if result.Own == nil {
		return result.Entry
	}
	hit := *result.Own
	hit.JSON = result.Entry
	return withOwnMembers(hit, reg.StatusOf(*result.Own))
}

func withoutData(result federation.Result) federation.Result {
	result.Entry = without(gjson.ParseBytes(result.Entry), func(name string) bool { return name == "data" })
	return result
}

// briefEntry has the members that say what an entry is.
type briefEntry struct {
	Identifier  string `json:"identifier"`
	DisplayName string `json:"displayName,omitempty"`
	Type        string `json:"type,omitempty"`
	URL         string `json:"url,omitempty"`
	Description string `json:"description,omitempty"`
}

func nameOf(entry []byte) briefEntry {
	member := func(name string, length int) string { return Shorten(gjson.GetBytes(entry, name).Str, length) }
	return briefEntry{Identifier: member("identifier", 4096), DisplayName: member("displayName", 200), Type: member("type", 200)}
}

func briefOf(entry []byte) briefEntry {
	brief := nameOf(entry)
	brief.Description = Shorten(gjson.GetBytes(entry, "description").Str, 300)
	if address := gjson.GetBytes(entry, "url").Str; len(address) <= maxEndpoint {
		brief.URL = address
	}
	return brief
}

// inBrief keeps what says what a result is, and the start of each tool's description.
func inBrief(result federation.Result) federation.Result {
	result.Entry = marshal(briefOf(result.Entry))
	if result.Own != nil {
		result.Own = new(*result.Own)
		result.Own.Tools = slices.Clone(result.Own.Tools)
		for i, tool := range result.Own.Tools {
			result.Own.Tools[i].Description = Shorten(tool.Description, 100)
		}
	}
	return result
}
