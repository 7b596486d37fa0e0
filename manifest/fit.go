package manifest

import "fmt"

// Fit returns as many of a checked manifest's entries as keep it within the
// limits of one document, when it is encoded with hostName. Documents that are
// each within the limits can pass them once they are completed and merged.
func (m *Manifest) Fit(hostName string) (*Manifest, Findings) {
	fitting := &Manifest{File: m.File, Host: m.Host}
	size := len(fitting.Encode(hostName))
	if size > MaxBytes/2 {
		fitting.Host = nil
		size = len(fitting.Encode(hostName))
	}
	var encoded []byte
	code, limit := codeTooLarge, fmt.Sprintf("%d MiB", MaxBytes>>20)
	for i := range m.Entries {
		if len(fitting.Entries) == MaxEntries {
			code, limit = codeTooManyEntries, "10,000 entries"
			break
		}
		encoded = m.Entries[i].appendTo(encoded[:0])
		if more := len(encoded) + min(len(fitting.Entries), 1); size+more <= MaxBytes {
			fitting.Entries, size = append(fitting.Entries, m.Entries[i]), size+more
		}
	}
	var findings Findings
	const fix = "replace inline data with a url, or move entries into nested catalogs"
	if left := len(m.Entries) - len(fitting.Entries); left > 0 {
		findings = append(findings, Finding{code, Error, Place{File: m.File},
			fmt.Sprintf("%d of %d entries are left out, because the manifest would be past the limit of %s", left, len(m.Entries), limit), fix})
	}
	if fitting.Host != m.Host {
		findings = append(findings, Finding{codeTooLarge, Error, Place{File: m.File, Member: "host"}, "host is left out, because it would take half of the manifest", "shorten it"})
	}
	return fitting, findings
}
