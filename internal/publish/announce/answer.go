package announce

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/publish/site"
)

const (
	maxFindings = 20
	// minSecret is the length from which a word of a header's value is masked by itself.
	minSecret = 8
)

// readAnswer takes what is worth keeping from the body of a registry's answer. The texts are short,
// have no control characters, and do not repeat the header that was sent.
func readAnswer(body []byte, sent http.Header) (message string, findings []site.RegistryFinding) {
	var secrets []string
	for _, values := range sent {
		for _, value := range values {
			secrets = append(secrets, value, "xxx")
			words := strings.Fields(value)
			for i, word := range words {
				if len(word) >= minSecret || i == len(words)-1 {
					secrets = append(secrets, word, "xxx")
				}
			}
		}
	}
	mask := strings.NewReplacer(secrets...)
	text := func(in gjson.Result, path string) string {
		return strings.Map(func(r rune) rune {
			if !unicode.IsPrint(r) {
				return ' '
			}
			return r
		}, fmt.Sprintf("%.300s", mask.Replace(in.Get(path).Str)))
	}

	root := gjson.ParseBytes(body)
	for _, path := range []string{"message", "error.message", "error", "detail", "status"} {
		message = cmp.Or(message, text(root, path))
	}
	root.Get("findings").ForEach(func(_, f gjson.Result) bool {
		if message := cmp.Or(text(f, "message"), text(f, "@this")); message != "" {
			findings = append(findings, site.RegistryFinding{Code: text(f, "code"), Severity: text(f, "severity"), Message: message, Fix: text(f, "fix")})
		}
		return len(findings) < maxFindings
	})
	return message, findings
}
