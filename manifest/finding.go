package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Severity says how much a finding matters.
type Severity string

// These are the severities, from the most severe to the least.
const (
	// Error marks something that must not be served.
	Error Severity = "error"
	// Warning marks something valid that makes an entry harder to find or use.
	Warning Severity = "warning"
	// Note marks a repair, or a fact worth knowing.
	Note Severity = "note"
)

// Compare orders severities for sorting. The result is negative if s is more severe
// than other, zero if they are equal, and positive if s is less severe.
func (s Severity) Compare(other Severity) int {
	order := []Severity{Error, Warning, Note}
	return cmp.Compare(slices.Index(order, s), slices.Index(order, other))
}

// Code names a kind of finding. Codes are stable; docs/findings.md lists them.
type Code string

const (
	codeTooLarge        Code = "too-large"
	codeTooDeep         Code = "too-deep"
	codeTooManyEntries  Code = "too-many-entries"
	codeNotJSON         Code = "not-json"
	codeEntriesMissing  Code = "entries-missing"
	codeEntriesNotArray Code = "entries-not-array"
	codeMissingMember   Code = "missing-member"
	codeWrongType       Code = "wrong-type"
	codeRepeatedMember  Code = "repeated-member"
	codeMemberCase      Code = "member-case"
	codeURLAndData      Code = "url-and-data"
	codeNoURLOrData     Code = "no-url-or-data"
	codeInvalidType     Code = "invalid-type"
	codeInvalidID       Code = "invalid-identifier"
	codeInvalidURL      Code = "invalid-url"
	codeInvalidDate     Code = "invalid-date"
	codeInvalidMetadata Code = "invalid-metadata"
	codeDuplicate       Code = "duplicate-identifier"
	codeTrustIdentity   Code = "trust-identity-missing"
	codeTrustDomain     Code = "trust-domain"
	codeForeign         Code = "foreign-publisher"
	codeForeignHost     Code = "foreign-host"

	codeEncoding       Code = "encoding"
	codeDateRepaired   Code = "incomplete-date"
	codeOldPrefix      Code = "old-urn-prefix"
	codeURNSpelling    Code = "urn-spelling"
	codeOldMember      Code = "old-member-name"
	codeOldType        Code = "old-type"
	codeEmptyMember    Code = "empty-member"
	codeStringForList  Code = "string-for-list"
	codeNumericVersion Code = "numeric-version"
	codeDateNotation   Code = "date-notation"
	codeTypeShorthand  Code = "type-shorthand"
	codeHostString     Code = "string-for-host"
	codeURLCharacters  Code = "url-characters"

	codeNoQueries     Code = "no-queries"
	codeQueryCount    Code = "query-count"
	codeQueryRepeated Code = "query-repeated"
	codeQueryLabel    Code = "query-label"
	codeSlash         Code = "identifier-slash"
	codeColons        Code = "identifier-colons"
	codeUnusualType   Code = "unusual-type"
	codePrivateURL    Code = "private-url"
	codeURLIsEndpoint Code = "url-is-endpoint"
	codeMemberShape   Code = "member-shape"
	codeMisspelt      Code = "misspelt-member"
	codeScheme        Code = "unusual-scheme"
	codeHostUnnamed   Code = "host-unnamed"
	codeLarge         Code = "large-manifest"
	codeShadowed      Code = "shadowed"
)

// Place says where a finding applies. A field that is unknown or does not apply has its
// zero value.
type Place struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
	Entry  string `json:"entry,omitempty"`
	Member string `json:"member,omitempty"`
	// EntryNumber is the entry's position, counted from 1, in a manifest from [FromValues].
	EntryNumber int `json:"-"`
}

// Finding is one thing that is wrong with a manifest, and how to fix it.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Place
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// String formats the finding on one line that starts with file:line:column, as compilers
// do.
func (f Finding) String() string {
	var out strings.Builder
	if f.File != "" {
		out.WriteString(f.File)
		for _, n := range []int{f.Line, f.Column} {
			if n > 0 {
				fmt.Fprintf(&out, ":%d", n)
			}
		}
		out.WriteString(": ")
	}
	if f.Entry != "" {
		fmt.Fprintf(&out, "entry %q: ", f.Entry)
	}
	fmt.Fprintf(&out, "%s; %s", f.Message, f.Fix)
	return out.String()
}

// Findings is a list of findings.
type Findings []Finding

// Only returns the findings of one severity.
func (fs Findings) Only(severity Severity) Findings {
	return slices.DeleteFunc(slices.Clone(fs), func(f Finding) bool { return f.Severity != severity })
}

// Err returns the findings of severity Error as one error, with a line for each. It
// returns nil if there are none.
func (fs Findings) Err() error {
	var errs []error
	for _, f := range fs.Only(Error) {
		errs = append(errs, errors.New(f.String()))
	}
	return errors.Join(errs...)
}

// maxFindingsPerObject limits the findings on one entry or host, so that a small document
// cannot produce a huge report.
const maxFindingsPerObject = 50

// reporter collects the findings on one entry or host.
type reporter struct {
	place    func(member string) Place
	findings Findings
	failed   bool
}

// add records a finding. Past the limit it records only the first error, so that an
// invalid object always has one.
func (r *reporter) add(severity Severity, code Code, member, message, fix string) {
	if len(r.findings) < maxFindingsPerObject || severity == Error && !r.failed {
		r.findings = append(r.findings, Finding{code, severity, r.place(truncate(member)), message, fix})
	}
	r.failed = r.failed || severity == Error
}

// quote shortens and quotes text from a document, for use in a message.
func quote(s string) string { return strconv.Quote(truncate(s)) }

// truncate cuts s to 200 bytes, at the start of a character, and marks the cut with an
// ellipsis.
func truncate(s string) string {
	end := 200
	if len(s) <= end {
		return s
	}
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + "…"
}
