package site

import "time"

// Announcement says how a site stands with one registry of the announce option.
type Announcement struct {
	Registry string `json:"registry"`
	// Origin is what is announced. If nothing is, Withheld says why.
	Origin   string `json:"origin,omitempty"`
	Withheld string `json:"withheld,omitempty"`
	// Last is nil if the registry has not been told of the site.
	Last *RegistryAnswer `json:"last,omitempty"`
	// PausedUntil is set while no site is announced to the registry.
	PausedUntil time.Time `json:"paused_until,omitzero"`
	// Error says why the last answer could not be loaded.
	Error string `json:"error,omitempty"`
}

// RegistryAnswer is a registry's answer to an announcement.
type RegistryAnswer struct {
	At time.Time `json:"at"`
	// Status is zero if there was no answer. Message then says why.
	Status   int               `json:"status"`
	Message  string            `json:"message,omitempty"`
	Findings []RegistryFinding `json:"findings,omitempty"`
}

// RegistryFinding is like manifest.Finding, but may have any registry's codes and severities.
type RegistryFinding struct {
	Code     string `json:"code,omitempty"`
	Severity string `json:"severity,omitempty"`
	Message  string `json:"message"`
	Fix      string `json:"fix,omitempty"`
}
