// Package robots reads and writes the Agentmap line of robots.txt (RFC 9309).
package robots

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
)

const (
	// Path is where a site has the file.
	Path = "/robots.txt"
	// MaxBytes is the size of the largest file that is read.
	MaxBytes = 512 << 10
)

const lineStart = `(?im)(?:^|\r)[ \t\x{feff}]*`

var (
	agentmapLine = regexp.MustCompile(lineStart + `agentmap[ \t]*:[ \t]*([^\s#]+)`)
	anyRule      = regexp.MustCompile(lineStart + `(?:user-agent|sitemap|agentmap)[ \t]*:`)
)

// HasRules tells a robots.txt from some other text, such as an app's fallback page.
func HasRules(text []byte) bool { return anyRule.Match(text) }

// Agentmaps returns the targets of a file's Agentmap lines.
func Agentmaps(file []byte) []string {
	var targets []string
	for _, m := range agentmapLine.FindAllSubmatch(file, -1) {
		targets = append(targets, string(m[1]))
	}
	return targets
}

// WithAgentmap appends a line for target unless there is one, in the file's own line ending.
func WithAgentmap(file []byte, target string) []byte {
	if bytes.Contains(file, []byte(target)) && slices.Contains(Agentmaps(file), target) {
		return file
	}
	newline := "\n"
	if bytes.Contains(file, []byte("\r\n")) {
		newline = "\r\n"
	}
	if len(file) > 0 && !bytes.HasSuffix(file, []byte("\n")) {
		file = append(file, newline...)
	}
	return append(file, "Agentmap: "+target+newline...)
}

var ruleLine = regexp.MustCompile(lineStart + `(user-agent|allow|disallow)[ \t]*:[ \t]*([^\s#]*)`)

// Rules returns a file's groups of rules, without its other lines and without
// rules that stand in no group.
func Rules(file []byte) (rules []byte) {
	for _, m := range ruleLine.FindAllSubmatch(file, -1) {
		if rules != nil || bytes.EqualFold(m[1], []byte("user-agent")) {
			rules = fmt.Appendf(rules, "%s: %s\n", m[1], m[2])
		}
	}
	return rules
}
