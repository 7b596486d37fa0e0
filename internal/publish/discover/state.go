package discover

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/web"
)

// scanState is what a Scanner remembers between scans, apart from the documents. It is
// encoded as the version of the source.
type scanState struct {
	Probes []probeState
	// CheckedAt and FailingSince are the fields of scan with those names.
	CheckedAt, FailingSince time.Time `json:",omitzero"`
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

// encode returns the state as compressed JSON, because it is kept in memory for every
// host.
func (v scanState) encode() string {
	// This cannot fail, because the values are strings and numbers.
	encoded, _ := json.Marshal(v)
	return string(web.Gzip(encoded))
}

func decodeScanState(encoded string) (v scanState) {
	if data, err := source.FromGzip([]byte(encoded), derive.MaxBytes); err == nil {
		// The JSON is valid, because it comes from encode.
		_ = json.Unmarshal(data.Bytes(), &v)
	}
	return v
}

// Summarize returns the Summary in a version that Scanner.Read has returned.
func Summarize(encoded string) Summary {
	v := decodeScanState(encoded)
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
