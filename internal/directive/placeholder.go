package directive

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// HostMarker replaces {host} until the request's host is known. It is a valid host name,
// so text that contains it can be parsed and checked at load.
const HostMarker = "caddy-ard-host.invalid"

// pattern matches the placeholders that Caddy knows, and escaped braces. Any other braces
// are plain text.
var pattern = regexp.MustCompile(`\\?\{(?:host|(?:env|http|file|system|time)\.[^{}\\]*)\}|\\[{}]`)

// Expand replaces {env.*} with its value, {host} with HostMarker, and \{ and \} with plain
// braces. Any other Caddy placeholder is an error, and so is a variable that is not set.
func Expand(s string) (string, error) {
	var errs []error
	out := pattern.ReplaceAllStringFunc(s, func(match string) string {
		if match[0] == '\\' {
			if strings.HasPrefix(match, `\{http.`) {
				errs = append(errs, fmt.Errorf(`%s has only its opening brace escaped; write \} for the closing one too`, match))
			}
			return match[1:]
		}
		name := strings.Trim(match, "{}")
		if name == "host" || name == "http.request.host" {
			return HostMarker
		}
		variable, isEnv := strings.CutPrefix(name, "env.")
		value, isSet := os.LookupEnv(variable)
		if !isEnv {
			errs = append(errs, fmt.Errorf(`the placeholder %s is not available here; use {host} or {env.*}, or write \{ and \} for plain braces`, match))
		} else if !isSet {
			errs = append(errs, fmt.Errorf("the environment variable %s is not set; set it where Caddy runs", variable))
		}
		return value
	})
	return out, errors.Join(errs...)
}

// HasEnv reports whether s, before Expand, contains an {env.*} placeholder.
func HasEnv(s string) bool { return strings.Contains(s, "{env.") }

// HasHost reports whether s, after Expand, contains HostMarker.
func HasHost(s string) bool { return strings.Contains(s, HostMarker) }

// WithHost replaces each HostMarker in s with a normalised host name.
func WithHost(s, host string) string { return strings.ReplaceAll(s, HostMarker, host) }
