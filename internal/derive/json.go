package derive

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/caddyard/caddy-ard/manifest"
)

// storedDocument is the JSON form of a Document. It is part of the stored format
// of copies, so it must stay readable.
type storedDocument struct {
	Kind Kind   `json:"kind"`
	Host string `json:"host,omitempty"`
	Path string `json:"path"`
	// Final is where a catalog was read, against which its relative URLs resolve.
	Final string `json:"final,omitempty"`
	// Manifest is the app's own manifest as it was sent, or else the derived entries.
	Manifest string            `json:"manifest"`
	Findings manifest.Findings `json:"findings,omitempty"`

	Endpoints   []string `json:"endpoints,omitempty"`
	Operation   string   `json:"operation,omitempty"`
	Fingerprint string   `json:"fingerprint,omitempty"`
}

// MarshalJSON writes what is needed to have the document back without its source.
func (d *Document) MarshalJSON() ([]byte, error) {
	stored := storedDocument{Kind: d.Kind, Path: d.Manifest.File, Endpoints: d.Endpoints, Operation: d.Operation, Fingerprint: d.Fingerprint}
	if d.Kind == Catalog {
		stored.Host, stored.Final, stored.Manifest = d.at.Host, d.at.Final, d.text
	} else {
		stored.Manifest, stored.Findings = string(d.Manifest.Encode("")), d.Findings
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reverses MarshalJSON.
func (d *Document) UnmarshalJSON(data []byte) error {
	var stored storedDocument
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	if stored.Kind == Catalog {
		doc, err := catalog([]byte(stored.Manifest), Location{Host: stored.Host, Path: stored.Path, Final: cmp.Or(stored.Final, stored.Path)})
		if err == nil {
			*d = *doc
			d.Fingerprint = stored.Fingerprint
		}
		return err
	}
	m, findings := manifest.Parse(stored.Path, []byte(stored.Manifest))
	if m == nil {
		return fmt.Errorf("the stored entries are unusable: %w", findings.Err())
	}
	m.Host = nil
	*d = Document{
		Kind: stored.Kind, Manifest: m, Findings: stored.Findings,
		Endpoints: stored.Endpoints, Operation: stored.Operation, Fingerprint: stored.Fingerprint,
	}
	if d.Kind != Skills && len(m.Entries) == 1 {
		d.Self = &m.Entries[0]
	}
	return nil
}
