package discover

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/caddyard/caddy-ard/internal/publish/source"
)

// state is what a Scanner remembers between its calls, apart from the documents. It is the
// scanner's source.Progress.
type state struct {
	timeline
	// packed is a details, as compressed JSON, because it is kept in memory for every host.
	packed source.Data
	// partial is set if there may be a document that has never been read.
	partial bool
	// dueAt is when the next call is due. midScan is set if that goes on with the same scan.
	dueAt   time.Time
	midScan bool
}

// stateOverhead is the size of the struct itself, in bytes.
const stateOverhead = 200

// timeline holds the times that decide which probes are due. Zero means never.
type timeline struct {
	// searchedAt is when the last scan of all paths began, and refreshedAt the last one of
	// at least the known paths. confirmedAt is the latest refreshedAt whose scan has succeeded
	// for all known documents.
	searchedAt, refreshedAt, confirmedAt time.Time
	// checkedAt is when the scan's first call ended, or the last that checked the known
	// documents again.
	checkedAt time.Time
	// failingSince is since when some probe has been failing while the app is up.
	failingSince time.Time
}

func (s *state) Complete() bool          { return !s.partial }
func (s *state) ConfirmedAt() time.Time  { return s.confirmedAt }
func (s *state) Next() (time.Time, bool) { return s.dueAt, s.midScan }
func (s *state) MemorySize() int         { return stateOverhead + s.packed.MemorySize() }

// details is the bulky part of a state.
type details struct {
	Probes []probeState
	Summary
}

// Summary describes a scan, for the admin API and the logs.
type Summary struct {
	// Reports holds the outcome of each probe that has been made.
	Reports []Report `json:"-"`
	// Unfinished is set if some probe has never been made.
	Unfinished bool `json:",omitempty"`
	// Origin is the scheme and Host that the routes saw.
	Origin string
	// Unsearched holds the prefixes that were not searched because the site has more than
	// MaxPrefixes. The list itself is cut to that length.
	Unsearched []string `json:",omitempty"`
}

func (v details) pack() source.Data {
	encoded, _ := json.Marshal(v) // This cannot fail, because the values are strings and numbers.
	return source.NewData(encoded)
}

// unpack returns the state behind p, which is zero if p is nil.
func unpack(p source.Progress) (s state, v details) {
	if last, ok := p.(*state); ok {
		s = *last
		_ = json.Unmarshal(s.packed.Bytes(), &v) // The JSON is valid, because it comes from pack.
	}
	return s, v
}

// Summarize returns the Summary of the progress that Scanner.Read has returned.
func Summarize(p source.Progress) Summary {
	_, v := unpack(p)
	for _, state := range v.Probes {
		if state.Outcome != "" {
			v.Reports = append(v.Reports, state.Report)
		}
	}
	return v.Summary
}

// At returns the most informative report on a path. That is the report of its GET, unless
// probing it as an MCP endpoint gave a server, a hint or a 401.
func (s Summary) At(path string) Report {
	at := Report{Probe: Probe{Path: path}}
	for _, r := range s.Reports {
		if r.Path == path && (at.Outcome == "" || r.Kind != "" || r.Hint != "" || r.Status == http.StatusUnauthorized) {
			at = r
		}
	}
	return at
}
