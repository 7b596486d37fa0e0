package searchpage

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	plainWord = regexp.MustCompile(`^[\w./-][\w@%+=:,./-]*$`)
	// Inside single quotes, fish gives a meaning to a backslash, and PowerShell to curly quotes.
	// Inside double quotes, these are plain text to them and to a POSIX shell.
	inDoubleQuotes = strings.NewReplacer(`'`, `'"'"'`, `\`, `'"\\"'`, `‘`, `'"‘"'`, `’`, `'"’"'`, `‚`, `'"‚"'`, `‛`, `'"‛"'`)
)

// commandLine returns the line that a shell splits into these words. It is empty if a word has a
// control character or an invisible one, such as those that turn the direction of text, or if the line
// is too long for anybody to read before they run it.
func commandLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch {
		case !isPrintable(word):
			return ""
		case plainWord.MatchString(word):
			quoted[i] = word
		default:
			quoted[i] = "'" + inDoubleQuotes.Replace(word) + "'"
		}
	}
	if line := strings.Join(quoted, " "); len(line) <= maxText {
		return line
	}
	return ""
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

var (
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
	variable  = regexp.MustCompile(`\{[^{}]*\}`)
	plainHost = regexp.MustCompile(`^[\pL\pN_.:\[\]-]+$`)
	notInURL  = regexp.MustCompile(`[^\w.~:/?#\[\]@!&()*+,;=%{}-]`)
)

// serverName makes a name that every client takes, and none mistakes for a flag.
func serverName(text string) string {
	const maxName = 40 // Clients put it before the names of tools, which have a limit of their own.
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "-"), "-")
	if name == "" {
		return "server"
	}
	return strings.TrimRight(name[:min(len(name), maxName)], "-")
}

// endpointURL returns an http or https address for a client's configuration, or "" for any other.
// It may have {variables}. A dollar sign is escaped, since clients would put the value of one of
// the user's environment variables in its place, and send that to the server.
func endpointURL(address string) string {
	u, err := url.Parse(variable.ReplaceAllString(address, "0"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || !plainHost.MatchString(u.Host) || u.User != nil || len(address) > maxText || !isPrintable(address) {
		return ""
	}
	return notInURL.ReplaceAllStringFunc(address, func(char string) (escaped string) {
		for _, b := range []byte(char) {
			escaped += fmt.Sprintf("%%%02X", b)
		}
		return escaped
	})
}
