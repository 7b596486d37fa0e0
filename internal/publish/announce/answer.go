package announce

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/web"
)

const (
	maxFindings = 20
	// minSecret is the length from which a word of a header's value is masked by itself.
	minSecret = 8
)

// readAnswer takes what is worth keeping from the body of a registry's answer. The texts are short,
// have no control characters, and do not repeat the header that was sent.
func readAnswer(body []byte, sent http.Header) (message string, findings []site.RegistryFinding) {
	secrets := web.NewSecrets(slices.Concat(slices.Collect(maps.Values(sent))...), minSecret)
	text := func(in gjson.Result, path string) string {
		return strings.Map(func(r rune) rune {
			if !unicode.IsPrint(r) {
				return ' '
			}
			return r
		}, fmt.Sprintf("%.300s", secrets.Mask([]byte(in.Get(path).Str))))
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
