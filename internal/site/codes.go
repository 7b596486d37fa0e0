package site

import (
	"errors"
	"fmt"
	"slices"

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

// refused keeps as many errors as the log shows.
func refused(findings manifest.Findings) error {
	errs := findings.Only(manifest.Error)
	return refusedError(slices.Clone(errs[:min(len(errs), maxLines)]))
}

func (e refusedError) Error() string { return manifest.Findings(e).Err().Error() }

// findingsOf turns the error of a source into findings. fix is for a failed read.
func findingsOf(err error, source, fix string) manifest.Findings {
	if findings, ok := errors.AsType[refusedError](err); ok || err == nil {
		return manifest.Findings(findings)
	}
	return manifest.Findings{{
		Code: codeUnreadable, Severity: manifest.Error, Place: manifest.Place{File: source},
		Message: fmt.Sprintf("%.500v", err), Fix: fix,
	}}
}
