package api

import (
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/registry/internal/federation"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// addedMembers is what a reply adds to an entry, besides the URL of its source.
const addedMembers = `,"score":100,"source":"",`

// room is how long the reply to a search may be.
type room struct {
	bytes int
	// isMCP is set if the reply is sent twice, as JSON and as a text, and with HTML's characters escaped.
	isMCP bool
}

// entryBytes returns how many bytes of ordinary entries fit.
func (r room) entryBytes() int {
	if r.isMCP {
		return r.bytes / 3
	}
	return maxEntryBytes
}

// needs returns the most room that a part of the reply takes.
func (r room) needs(part []byte) int {
	if r.isMCP {
		return 2 * index.EscapedLen(string(part))
	}
	return len(part)
}

// fit returns how many of a reply's results fit. The first always does, because it is abridged if need be.
func (r room) fit(reply searchReply) int {
	results := reply.results
	reply.results = nil
	left := r.bytes - r.needs(reply.encode())
	needs := func(result federation.Result) int {
		return r.needs(result.Entry) + r.needs([]byte(addedMembers+result.Source))
	}
	for i, result := range results {
		if i == 0 && needs(result) > left {
			results[0].Entry = abridge(result.Entry)
		}
		if left -= needs(results[i]); left < 0 && i > 0 {
			return i
		}
	}
	return len(results)
}

// abridge keeps only the members that name an entry. GET /agents/<identifier> has all of it.
func abridge(entry json.RawMessage) json.RawMessage {
	member := func(name string) string {
		return jsondoc.Quote(fmt.Sprintf("%.4096s", gjson.GetBytes(entry, name).Str))
	}
	return fmt.Appendf(nil, `{"identifier":%s,"displayName":%s,"type":%s}`, member("identifier"), member("displayName"), member("type"))
}
