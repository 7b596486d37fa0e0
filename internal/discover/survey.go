package discover

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
)

// Outcome is what became of a read.
type Outcome string

// The outcomes.
const (
	Found     Outcome = "found"
	Unchanged Outcome = "unchanged"
	Absent    Outcome = "absent"
	Failed    Outcome = "failed"
)

// Result is the outcome for one path.
type Result struct {
	Path    string      `json:"path"`
	Outcome Outcome     `json:"outcome"`
	Kind    derive.Kind `json:"kind,omitempty"`
	Status  int         `json:"status,omitempty"`
	Detail  string      `json:"detail,omitempty"`
	// Document is the last good copy, which outlasts a failure.
	Document *derive.Document `json:"-"`

	final          string // where redirects led, which is what the validators are for
	etag, modified string
	sum            uint64
	weight         int  // of Document
	slow           bool // it has taken too long before
}

// Describe says why there is no new document.
func (r Result) Describe() string {
	if r.Status == 0 {
		return r.Detail
	}
	return strings.TrimSuffix(fmt.Sprintf("status %d, %s", r.Status, r.Detail), ", ")
}

// Weight estimates the bytes that the result keeps in memory.
func (r Result) Weight() int { return len(r.Detail) + len(r.final) + len(r.etag) + r.weight }

// Survey holds the results of one round of reads. It is never changed.
type Survey struct {
	Results []Result
	// Found holds the documents that the search publishes, in order of precedence.
	Found []*derive.Document
	// Surplus holds the given paths whose kind an earlier one had.
	Surplus []string
}

// Result returns what is known of path, which for a nil survey is nothing.
func (s *Survey) Result(path string) Result {
	if s != nil {
		if i := slices.IndexFunc(s.Results, func(r Result) bool { return r.Path == path }); i >= 0 {
			return s.Results[i]
		}
	}
	return Result{Path: path}
}

// Failures returns the results of the reads that failed.
func (s *Survey) Failures() []Result {
	return s.filter(func(r Result) bool { return r.Outcome == Failed })
}

// Documents returns the results that have a document.
func (s *Survey) Documents() []Result {
	return s.filter(func(r Result) bool { return r.Document != nil })
}

func (s *Survey) filter(keep func(Result) bool) []Result {
	if s == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Results), func(r Result) bool { return !keep(r) })
}

// SameDocuments reports whether two surveys would publish the same.
func (s *Survey) SameDocuments(other *Survey) bool {
	return s != nil && other != nil && slices.EqualFunc(s.Results, other.Results, func(a, b Result) bool {
		return a.Path == b.Path && a.Document == b.Document
	})
}
