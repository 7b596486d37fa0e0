package site

import (
	"fmt"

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
	codeLocalPublisher manifest.Code = "local-publisher"
	codeLinkedData     manifest.Code = "json-ld-too-large"
)

func unreadable(source string, err error, fix string) manifest.Finding {
	return manifest.Finding{
		Code: codeUnreadable, Severity: manifest.Error, Place: manifest.Place{File: source},
		Message: fmt.Sprintf("%.500v", err), Fix: fix,
	}
}
