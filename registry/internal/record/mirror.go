package record

import "time"

// MirrorParts is how many records the servers of one mirror are spread over. A change of one server
// then rewrites only one of them.
const MirrorParts = 64

// Mirror says how far an MCP registry has been read. It is in the mirror's own record, which has no entries.
type Mirror struct {
	// Since is the updated_since of the next pass, by that registry's clock. If it is zero, the next
	// pass reads every server.
	Since time.Time `json:"since,omitzero"`
	// FullAt is when the last complete pass over every server began.
	FullAt time.Time `json:"full_at,omitzero"`
	// Unmatched holds the patterns that no server's name has matched since then.
	Unmatched []string `json:"unmatched,omitempty"`
	// EmptySince is set while the registry lists no server at all, although it had some.
	EmptySince time.Time `json:"empty_since,omitzero"`
	// Parts holds the CrawledAt of each part, which tells other servers what to load again.
	Parts []time.Time `json:"parts,omitempty"`
}
