package api

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
)

var (
	// placeholder matches what a client may fill in. Clients take ${env:A}, ${A} and <A> from the
	// user's environment without asking.
	placeholder = regexp.MustCompile(`\$?\{[^{}"]*\}|<[A-Z_][A-Z0-9_]*>`)
	// urlVariable is narrower, since each match is one of a remote's Variables.
	urlVariable = regexp.MustCompile(`\$?\{[^{}]*\}`)
	notInName   = regexp.MustCompile(`\W`)
)

// addPrompts makes an editor ask the user for what a server requires. VS Code asks only for an input
// that has a description, and otherwise leaves it empty.
func addPrompts(c derive.Connection, server string) {
	for _, p := range c.Packages {
		for _, inputs := range [][]derive.Input{p.EnvironmentVariables, p.RuntimeArguments, p.PackageArguments} {
			for i, in := range inputs {
				if in.IsRequired && in.Value == "" {
					inputs[i].Description = cmp.Or(in.Description, in.Name, in.ValueHint)
				}
			}
		}
	}
	for i, remote := range c.Remotes {
		variables := map[string]derive.Input{}
		c.Remotes[i].URL = urlVariable.ReplaceAllStringFunc(remote.URL, func(match string) string {
			name := strings.TrimPrefix(match, "$")
			name = name[1 : len(name)-1]
			v, id := remote.Variables[name], inputID(server, "", name)
			v.Description = cmp.Or(v.Description, "The "+name+" in the address of "+server)
			variables[id] = v
			return "{" + id + "}"
		})
		c.Remotes[i].Variables = variables
		for j, h := range remote.Headers {
			remote.Headers[j] = withPrompts(h, server)
		}
	}
}

// withPrompts returns a header in which all that the user supplies is an input of this server alone.
// An input is written ${input:id}, which VS Code and apm both ask for. apm would send {id} as it is.
func withPrompts(h derive.Input, server string) derive.Input {
	isAuthorization := strings.EqualFold(h.Name, "Authorization")
	h.IsSecret = h.IsSecret || isAuthorization
	if h.Value == "" {
		if !h.IsRequired && !h.IsSecret {
			return h
		}
		v := derive.Input{Description: h.Description, Default: h.Default, Choices: h.Choices}
		if v.Description == "" && isAuthorization {
			v.Description = "The Authorization header for " + server + ", such as: Bearer <token>"
		}
		h.Value, h.Variables = "{value}", map[string]derive.Input{"value": v}
	}
	declared := h.Variables
	h.Variables = map[string]derive.Input{}
	fixed := placeholder.ReplaceAllStringFunc(h.Value, func(match string) string {
		return cmp.Or(declared[strings.Trim(match, "${}")].Value, match)
	})
	h.Value = placeholder.ReplaceAllStringFunc(fixed, func(match string) string {
		name := strings.Trim(match, "${}<>")
		v, id := declared[name], inputID(server, h.Name, name)
		v.Description = cmp.Or(v.Description, "The "+name+" in the "+h.Name+" header for "+server)
		v.Value, v.IsRequired, v.IsSecret = "", v.IsRequired || h.IsRequired, v.IsSecret || h.IsSecret
		h.Variables[id] = v
		return "${input:" + id + "}"
	})
	return h
}

// inputID names an input. VS Code keeps one answer for each name, so with a name such as "token", one
// server's token would go to every other.
func inputID(server, header, name string) string {
	return fmt.Sprintf("%.40s_%.8x", notInName.ReplaceAllString(name, "_"), sha256.Sum256(fmt.Appendf(nil, "%q %q %q", server, header, name)))
}
