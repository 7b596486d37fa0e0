// Package robots matches the rules of robots.txt (RFC 9309), and reads and writes its
// Agentmap lines.
package robots

import (
	"bytes"
	"regexp"
	"slices"
)

const (
	// Path is the path of the file on a site.
	Path = "/robots.txt"
	// MaxBytes is the size of the largest file that is read.
	MaxBytes = 512 << 10
)

// lineStart matches up to the first word of a line. A line may also end in a lone CR, and
// the file may start with a byte-order mark.
const lineStart = `(?im)(?:^|\r)[ \t\x{feff}]*`

var (
	agentmapLine = regexp.MustCompile(lineStart + `agentmap[ \t]*:[ \t]*([^\s#]+)`)
	anyRule      = regexp.MustCompile(lineStart + `(?:user-agent|sitemap|agentmap)[ \t]*:`)
)

// HasRules reports whether text looks like a robots.txt, and not like some other response
// such as an app's fallback page.
func HasRules(text []byte) bool { return anyRule.Match(text) }

// Agentmaps returns the targets of a file's Agentmap lines.
func Agentmaps(file []byte) []string {
	var targets []string
	for _, m := range agentmapLine.FindAllSubmatch(file, -1) {
		targets = append(targets, string(m[1]))
	}
	return targets
}

// WithAgentmap appends an Agentmap line for target, unless the file already has one. It
// uses the same line ending as the file.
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
