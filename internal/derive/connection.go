package derive

import (
	"cmp"
	"slices"
	"strings"
)

// MaxConnection is the most bytes that the remotes and packages of a card take as JSON.
const MaxConnection = 32 << 10

// These are the types of a Transport.
const (
	StreamableHTTP = "streamable-http"
	SSE            = "sse"
	Stdio          = "stdio"
)

// Connection says how to connect to an MCP server, or how to run it. Its JSON is valid as a part of
// an MCP registry's server.json. A registry stores it, so every later release must be able to read it.
// All texts are the publisher's own.
type Connection struct {
	// Remotes has the best one first.
	Remotes  []Transport `json:"remotes,omitempty"`
	Packages []Package   `json:"packages,omitempty"`
	// Version and Description are the card's, for an entry that lacks its own.
	Version     string `json:"version,omitempty"`
	Description string `json:"description,omitempty"`
}

// Transport is the address of a remote server, or the way in which a package is spoken to.
type Transport struct {
	Type string `json:"type"`
	// URL is an absolute http or https address, or empty for Stdio. That of a remote has a {name}
	// only for each of Variables, which have no default.
	URL       string           `json:"url,omitempty"`
	Headers   []Input          `json:"headers,omitempty"`
	Variables map[string]Input `json:"variables,omitempty"`
}

// Package is a server that a client installs and runs.
type Package struct {
	// RegistryType is such as npm, pypi, oci, nuget or mcpb.
	RegistryType    string `json:"registryType"`
	RegistryBaseURL string `json:"registryBaseUrl,omitempty"`
	Identifier      string `json:"identifier"`
	Version         string `json:"version,omitempty"`
	FileSHA256      string `json:"fileSha256,omitempty"`
	// RuntimeHint is such as npx, uvx or docker.
	RuntimeHint          string    `json:"runtimeHint,omitempty"`
	Transport            Transport `json:"transport"`
	RuntimeArguments     []Input   `json:"runtimeArguments,omitempty"`
	PackageArguments     []Input   `json:"packageArguments,omitempty"`
	EnvironmentVariables []Input   `json:"environmentVariables,omitempty"`
}

// Input is a header, an argument, an environment variable, or a variable in one of those or in a URL.
type Input struct {
	// Type is "named" or "positional" for an argument, and otherwise empty.
	Type string `json:"type,omitempty"`
	// Name is empty for a positional argument and for a variable.
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	// Value is fixed, but for a {name} of one of Variables. Without it, the user may replace Default.
	Value      string           `json:"value,omitempty"`
	Default    string           `json:"default,omitempty"`
	ValueHint  string           `json:"valueHint,omitempty"`
	Choices    []string         `json:"choices,omitempty"`
	IsRequired bool             `json:"isRequired,omitempty"`
	IsSecret   bool             `json:"isSecret,omitempty"`
	IsRepeated bool             `json:"isRepeated,omitempty"`
	Variables  map[string]Input `json:"variables,omitempty"`
}

// IsKnown reports whether there is a remote or a package.
func (c Connection) IsKnown() bool { return len(c.Remotes)+len(c.Packages) > 0 }

// NeedsCredentials reports whether the first remote needs them, or else the first package.
func (c Connection) NeedsCredentials() bool {
	if len(c.Remotes) > 0 {
		return c.Remotes[0].NeedsCredentials()
	}
	return len(c.Packages) > 0 && c.Packages[0].NeedsCredentials()
}

// NeedsCredentials reports whether the user has to supply a secret, or an Authorization header.
func (t Transport) NeedsCredentials() bool {
	for _, v := range t.Variables {
		if v.IsSecret {
			return true
		}
	}
	return slices.ContainsFunc(t.Headers, func(h Input) bool {
		h.IsSecret = h.IsSecret || isAuthorization(h)
		return h.needsSecret()
	})
}

// NeedsCredentials reports whether the user has to supply a secret.
func (p Package) NeedsCredentials() bool {
	return p.Transport.NeedsCredentials() || slices.ContainsFunc(slices.Concat(p.EnvironmentVariables, p.RuntimeArguments, p.PackageArguments), Input.needsSecret)
}

// Text returns the input's value or default, with the defaults of its variables. It is not complete
// if it is empty, or has a {name} that the user must replace.
func (in Input) Text() (text string, isComplete bool) {
	isComplete = true
	text = variable.ReplaceAllStringFunc(cmp.Or(in.Value, in.Default), func(name string) string {
		v, isVariable := in.Variables[name[1:len(name)-1]]
		isComplete = isComplete && (cmp.Or(v.Value, v.Default) != "" || !isVariable && !in.IsSecret)
		return cmp.Or(v.Value, v.Default, name)
	})
	return text, isComplete && text != ""
}

func (in Input) needsSecret() bool {
	for _, v := range in.Variables {
		in.IsSecret, in.IsRequired = in.IsSecret || v.IsSecret, in.IsRequired || v.IsRequired
	}
	_, isComplete := in.Text()
	return in.IsSecret && !isComplete && (in.IsRequired || in.Value != "")
}

func isAuthorization(header Input) bool { return strings.EqualFold(header.Name, "Authorization") }

// WithLogin returns the connection with required headers for each remote that does not ask for
// credentials already. Without names, the header is Authorization.
func (c Connection) WithLogin(names ...string) Connection {
	if len(names) == 0 {
		names = []string{"Authorization"}
	}
	c.Remotes = slices.Clone(c.Remotes)
	for i, remote := range c.Remotes {
		if remote.NeedsCredentials() {
			continue
		}
		headers := slices.Clone(remote.Headers)
		// An optional secret is what such a server wants, if the card names one.
		if at := slices.IndexFunc(headers, func(h Input) bool { return h.IsSecret || isAuthorization(h) }); at >= 0 {
			headers[at].IsRequired, headers[at].IsSecret = true, true
		} else {
			for _, name := range names {
				headers = append(headers, Input{Name: name, IsRequired: true, IsSecret: true})
			}
		}
		c.Remotes[i].Headers = headers
	}
	return c
}
