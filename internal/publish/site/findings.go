package site

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/manifest"
)

// The findings on sources. docs/findings.md explains them.
const (
	codeUnreadable     manifest.Code = "source-unreadable"
	codeNoMatch        manifest.Code = "no-file-matches"
	codeBadData        manifest.Code = "invalid-data-file"
	codeBadAlias       manifest.Code = "invalid-alias"
	codeFromUnread     manifest.Code = "from-unreadable"
	codeSecondDocument manifest.Code = "second-document"
	codeUnknownMember  manifest.Code = "unknown-member"
	codeNothingFound   manifest.Code = "nothing-discovered"
	codeLockedServer   manifest.Code = "locked-server"
	codeExcluded       manifest.Code = "excluded"
	codeReplaced       manifest.Code = "replaced"
	codeHostRefused    manifest.Code = "host-refused"
	codeOriginNeeded   manifest.Code = "origin-needed"
	codeManyPrefixes   manifest.Code = "too-many-prefixes"
	codeLocalPublisher manifest.Code = "local-publisher"
	codeLinkedData     manifest.Code = "json-ld-too-large"
)

// refusedError holds the errors for which a document was refused.
type refusedError manifest.Findings

// refused returns a refusedError with as many of the errors as the log would show.
func refused(findings manifest.Findings) error {
	errs := findings.Only(manifest.Error)
	kept := make(refusedError, min(len(errs), maxLoggedFindings))
	for i := range kept {
		kept[i] = errs[i]
		// These are parts of the document's text, and would keep all of it in memory.
		kept[i].Entry, kept[i].Member = strings.Clone(errs[i].Entry), strings.Clone(errs[i].Member)
	}
	return kept
}

// memorySize estimates the bytes that e keeps in memory.
func (e refusedError) memorySize() (size int) {
	for _, f := range e {
		size += findingOverhead + len(f.Entry) + len(f.Member) + len(f.Message) + len(f.Fix)
	}
	return size
}

func (e refusedError) Error() string { return manifest.Findings(e).Err().Error() }

// findingsOf turns a source's error into findings. fix is the advice if the read itself
// failed.
func findingsOf(err error, source, fix string) manifest.Findings {
	if findings, ok := errors.AsType[refusedError](err); ok || err == nil {
		return manifest.Findings(findings)
	}
	return manifest.Findings{{
		Code: codeUnreadable, Severity: manifest.Error, Place: manifest.Place{File: source},
		Message: fmt.Sprintf("%.500v", err), Fix: fix,
	}}
}

// withoutLines removes the line numbers from findings on entries that were generated
// from the app's documents, since those lines are in no file that anyone can open.
func withoutLines(findings manifest.Findings) manifest.Findings {
	findings = slices.Clone(findings)
	for i := range findings {
		findings[i].Line, findings[i].Column = 0, 0
	}
	return findings
}
