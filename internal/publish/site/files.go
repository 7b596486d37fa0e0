package site

import (
	"slices"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/manifest"
)

// loadFiles reads the block's files, unless another block has already done so, and checks
// them against what is known of the site. It logs the errors that do not stop the load, and
// returns all other findings.
func (b *Block) loadFiles() manifest.Findings {
	open := func(pattern string, isData bool) *fileSet {
		return b.env.fileSet(fileKey{pattern, isData, b.cfg.refreshOr(fileRefresh), b.cfg.Persist}, b.env.Log)
	}
	for _, pattern := range b.cfg.Files {
		b.manifestFiles = append(b.manifestFiles, open(pattern, false))
	}
	for _, e := range b.cfg.Inline.Entries {
		if e.DataFile != "" {
			b.dataFiles = append(b.dataFiles, open(e.DataFile, true))
		}
	}

	findings, site := b.emptyPatterns(), b.cfg.Identity.knownAtLoad()
	for _, f := range b.allFiles() {
		// Thousands of blocks may name one file, so it is checked only once for each identity.
		var checked manifest.Findings
		if m := f.Copy.Value.manifest; m != nil && b.env.logged.add(loggedKey{site: site, place: manifest.Place{File: f.path}}) {
			_, checked = m.Complete(site).Check(site, manifest.Operator)
			findings = append(findings, f.Copy.Value.repairs...)
		}
		if f.Err == nil && checked.Err() == nil || !b.mayBeBroken(f) {
			findings = slices.Concat(findings, f.readErrors(), checked)
			continue
		}
		if b.env.logged.add(loggedKey{place: manifest.Place{File: f.path}, code: codeUnreadable}) {
			logEdit(b.env.Log, file{}, f)
		}
		b.log.operatorFindings("", checked)
	}
	return findings
}

// checkInline checks the block's entries with their data files. If only files that may be
// broken are to blame for the errors, it logs the findings instead of returning them.
func (b *Block) checkInline() (findings manifest.Findings, hasEntries bool) {
	files := filesOf(b.dataFiles)
	findings, hasEntries = b.cfg.Inline.check(b.cfg.Identity, files)
	if findings.Err() == nil {
		return findings, hasEntries
	}
	if strict, _ := b.cfg.Inline.check(b.cfg.Identity, slices.DeleteFunc(files, b.mayBeBroken)); strict.Err() != nil {
		return findings, hasEntries
	}
	b.log.operatorFindings("", findings)
	return nil, hasEntries
}

// mayBeBroken reports whether the block loads in spite of errors in f. See
// Shared.AcceptBrokenFiles.
func (b *Block) mayBeBroken(f file) bool {
	wasSaved := func(set *fileSet) bool { return set.perFile.Store.Has(f.path) }
	return b.env.AcceptBrokenFiles && f.HasCopy() && slices.ContainsFunc(slices.Concat(b.manifestFiles, b.dataFiles), wasSaved)
}

// emptyPatterns returns a warning for each glob that matches no file.
func (b *Block) emptyPatterns() (findings manifest.Findings) {
	for _, set := range b.manifestFiles {
		if len(set.current.Load().files) == 0 {
			findings = append(findings, manifest.Finding{
				Code: codeNoMatch, Severity: manifest.Warning, Place: manifest.Place{File: set.pattern},
				Message: "no file matches yet", Fix: "add one, or correct the pattern",
			})
		}
	}
	return findings
}

// refreshFiles starts the reads that are due, and returns the summary of the block's files.
func (b *Block) refreshFiles(c source.Caller) fileSummary {
	for _, sets := range [...][]*fileSet{b.manifestFiles, b.dataFiles} {
		for _, set := range sets {
			set.schedule.Get(c, &set.state, set.job)
		}
	}
	return b.summarizeFiles()
}

// summarizeFiles combines the present state of all the block's files.
func (b *Block) summarizeFiles() (summary fileSummary) {
	for _, sets := range [...][]*fileSet{b.manifestFiles, b.dataFiles} {
		for _, set := range sets {
			summary.add(set.current.Load().fileSummary)
		}
	}
	return summary
}

// allFiles returns the manifest files, and then the data files.
func (b *Block) allFiles() []file {
	return slices.Concat(filesOf(b.manifestFiles), filesOf(b.dataFiles))
}

// filesOf returns the files in the sets, without duplicates.
func filesOf(sets []*fileSet) []file {
	var files []file
	seen := map[string]bool{}
	for _, set := range sets {
		for _, f := range set.current.Load().files {
			if !seen[f.path] {
				seen[f.path], files = true, append(files, f)
			}
		}
	}
	return files
}

// servesEveryHost reports whether one of the operator's entries is valid for any host.
func servesEveryHost(m *manifest.Manifest) bool {
	anySite := manifest.Site{Origin: "https://" + directive.HostMarker, Publisher: directive.HostMarker}
	return hasValidEntry(m, anySite, manifest.Operator)
}

// hasValidEntry reports whether any entry is valid. It checks them one by one, since the
// first usually is.
func hasValidEntry(m *manifest.Manifest, site manifest.Site, author manifest.Author) bool {
	for entries := range slices.Chunk(m.Entries, 1) {
		one := &manifest.Manifest{Entries: entries}
		if valid, _ := one.Complete(site).Check(site, author); len(valid.Entries) > 0 {
			return true
		}
	}
	return false
}
