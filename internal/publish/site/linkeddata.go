package site

import (
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/caddyard/caddy-ard/manifest"
)

const maxLinkedData = 64 << 10

// linkedData returns a JSON-LD script element for each entry, leaving out those that do
// not fit into maxLinkedData.
func linkedData(entries []manifest.Entry) ([]byte, manifest.Findings) {
	var scripts []byte
	leftOut := 0
	for _, e := range entries {
		document := e.LinkedData()
		if len(scripts)+len(document) > maxLinkedData {
			leftOut++
			continue
		}
		more := append(appendEscaped(append(scripts, `<script type="application/ld+json">`...), document), "</script>"...)
		if len(more) > maxLinkedData {
			leftOut++
			continue
		}
		scripts = more
	}
	if leftOut == 0 {
		return scripts, nil
	}
	return scripts, manifest.Findings{{
		Code: codeLinkedData, Severity: manifest.Warning,
		Message: fmt.Sprintf("%d of %d entries are past the limit of %d KiB of JSON-LD in a page", leftOut, len(entries), maxLinkedData>>10),
		Fix:     "put the most important entries first; all of them are in the manifest",
	}}
}

// appendEscaped appends JSON with its strings escaped for use in a page. The result means
// the same in any ASCII-compatible charset. It cannot end a script element, open an
// HTML comment, or open an action of Caddy's templates handler.
func appendEscaped(out, json []byte) []byte {
	inString, escaped := false, false
	for _, r := range string(json) {
		if r == '"' && !escaped {
			inString = !inString
		}
		escaped = r == '\\' && !escaped
		if !inString || r < utf8.RuneSelf && !strings.ContainsRune("<>&{[", r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
