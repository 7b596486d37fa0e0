package derive

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/caddyard/caddy-ard/manifest"
)

// storedDocument is the JSON form of a Document. It is saved on disk, so every later
// release must be able to read it.
type storedDocument struct {
	Kind Kind   `json:"kind"`
	Host string `json:"host,omitempty"`
	Path string `json:"path"`
	// Final is the path of a catalog after redirects. Its relative URLs are resolved against
	// that.
	Final string `json:"final,omitempty"`
	// Manifest is the app's own manifest as it was sent, or else the derived entries.
	Manifest string            `json:"manifest"`
	Findings manifest.Findings `json:"findings,omitempty"`

	Endpoints   []string `json:"endpoints,omitempty"`
	Operation   string   `json:"operation,omitempty"`
	Fingerprint string   `json:"fingerprint,omitempty"`
	Origins     []origin `json:"origins,omitempty"`
}

// MarshalJSON writes everything that is needed to restore the document without fetching it
// again.
func (d *Document) MarshalJSON() ([]byte, error) {
	stored := storedDocument{Kind: d.Kind, Path: d.Manifest.File, Endpoints: d.Endpoints, Operation: d.Operation, Fingerprint: d.Fingerprint, Origins: d.origins}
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
		doc, err := readCatalog([]byte(stored.Manifest), Location{Host: stored.Host, Path: stored.Path, Final: cmp.Or(stored.Final, stored.Path)})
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
		Endpoints: stored.Endpoints, Operation: stored.Operation, Fingerprint: stored.Fingerprint, origins: stored.Origins,
	}
	if d.Kind != Skills && len(m.Entries) == 1 {
		d.Self = &m.Entries[0]
	}
	return nil
}
