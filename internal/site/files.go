package site

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/caddyard/caddy-ard/internal/discover"
	"github.com/caddyard/caddy-ard/internal/disk"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/manifest"
)

var seed = maphash.MakeSeed()

// files watches the operator's files, which all of a block's sites share.
type files struct {
	mu sync.Mutex
	schedule
	base *base
}

// base is the operator's files at one moment. It is never changed.
type base struct {
	manifests []*file
	data      map[string]*file // by path
	sum       uint64           // of all the good copies
}

// file is the last good copy of a manifest or a data_file, and its present state.
type file struct {
	path    string
	version string
	seen    uint64 // the sum of what is on disk
	faults  manifest.Findings

	sum      uint64 // zero without a good copy
	goodAt   instant
	manifest *manifest.Manifest
	repairs  manifest.Findings
	data     string
}

func (s *base) all() []*file {
	all := slices.Clone(s.manifests)
	for _, path := range slices.Sorted(maps.Keys(s.data)) {
		all = append(all, s.data[path])
	}
	return all
}

// lacking reports whether some file has never been good.
func (s *base) lacking() bool {
	return slices.ContainsFunc(s.manifests, func(f *file) bool { return f.sum == 0 })
}

func (f *files) current() *base {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.base
}

func (b *Block) loadFiles() error {
	next, findings := b.readFiles(new(base))
	findings = append(findings, withoutLines(b.cfg.Written.check(b.cfg.Identity, next.data))...)
	for _, pattern := range b.cfg.Files {
		if len(matches(pattern)) == 0 {
			findings = append(findings, manifest.Finding{
				Code: codeNoMatch, Severity: manifest.Warning, Place: manifest.Place{File: pattern},
				Message: "no file matches yet", Fix: "add one, or correct the pattern",
			})
		}
	}
	if err := findings.Err(); err != nil {
		return err
	}
	b.log.shared("", findings)
	b.files.base = next
	b.files.succeeded(now(), b.refresh(fileRefresh))
	return nil
}

func (b *Block) freshenFiles(q *query) {
	f := &b.files
	f.mu.Lock()
	due := f.dueAt <= q.start && len(b.cfg.Files)+len(f.base.data) > 0
	f.mu.Unlock()
	if !due {
		return
	}
	rd := read{mu: &f.mu, schedule: &f.schedule, slot: noSlot, run: func(context.Context) {
		start := now()
		next, findings := b.readFiles(f.current())
		b.log.edited(findings)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.base = next
		f.succeeded(start, b.refresh(fileRefresh))
	}}
	if q.patient { // a look at local files is over at once
		rd.wait = maxWait
	}
	b.freshen(q, rd)
}

// readFiles returns the next base, and the findings on the files that changed.
func (b *Block) readFiles(last *base) (*base, manifest.Findings) {
	next := &base{data: maps.Clone(last.data)}
	if next.data == nil {
		next.data = map[string]*file{}
	}
	known := map[string]*file{}
	for _, f := range last.manifests {
		known[f.path] = f
	}
	var news manifest.Findings
	listed := map[string]bool{}
	for _, pattern := range b.cfg.Files {
		for _, path := range matches(pattern) {
			if !listed[path] {
				listed[path] = true
				f, findings := b.reread(known[path], path, b.parseManifest)
				next.manifests, news = append(next.manifests, f), append(news, findings...)
			}
		}
	}
	for _, e := range b.cfg.Written.Entries {
		if e.DataFile == "" {
			continue
		}
		f, findings := b.reread(next.data[e.DataFile], e.DataFile, func(f *file, content []byte) manifest.Findings {
			if faults := parseData(f, content); faults != nil || last.data == nil {
				return faults
			}
			trial := maps.Clone(next.data)
			trial[f.path] = f
			return withoutLines(b.cfg.Written.check(b.cfg.Identity, trial).Only(manifest.Error))
		})
		next.data[e.DataFile], news = f, append(news, findings...)
	}
	for _, f := range next.all() {
		next.sum = maphash.Comparable(seed, [2]uint64{next.sum, f.sum})
	}
	return next, news
}

// reread returns a file's next state, and the findings on it if they are new.
func (b *Block) reread(last *file, path string, parse func(*file, []byte) manifest.Findings) (*file, manifest.Findings) {
	f := &file{path: path}
	if last != nil {
		*f = *last
	}
	outcome := discover.Unchanged
	var findings manifest.Findings
	if !disk.Unchanged(path, f.version) {
		content, version, err := disk.Read(os.OpenFile, path, manifest.MaxBytes)
		seen := maphash.Bytes(seed, content)
		if err != nil {
			seen = maphash.String(seed, err.Error())
		}
		if f.version = version; seen != f.seen {
			f.seen, outcome = seen, discover.Found
			trial := *f
			if err != nil {
				findings = manifest.Findings{unreadable(path, err, "check the path and its permissions; a relative path starts at Caddy's working directory")}
			} else {
				findings = parse(&trial, content)
			}
			if findings.Err() == nil {
				*f, f.sum = trial, seen
			}
			f.faults = findings.Only(manifest.Error)
		}
	}
	if len(f.faults) > 0 {
		outcome = discover.Failed
	} else {
		f.goodAt = now()
	}
	b.hooks.OnRead("file", outcome)
	return f, findings
}

func (b *Block) parseManifest(f *file, content []byte) manifest.Findings {
	if f.manifest, f.repairs = manifest.Parse(f.path, content); f.manifest == nil {
		return f.repairs
	}
	site := b.cfg.Identity.atLoad()
	_, checked := f.manifest.Complete(site).Check(site, manifest.Operator)
	return slices.Concat(f.repairs, checked)
}

// DataDepth is how deep a member's value may be nested: it stands in an entry,
// in a list, in the manifest.
const DataDepth = manifest.MaxDepth - 3

func parseData(f *file, content []byte) manifest.Findings {
	text := jsondoc.Text(content)
	value, err := jsondoc.Parse(text, DataDepth)
	if err == nil && !value.IsObject() {
		err = &jsondoc.Error{Message: "the data is not a JSON object", Fix: "write the document itself, as {...}"}
	}
	if err != nil {
		return manifest.Findings{{
			Code: codeBadData, Severity: manifest.Error, Place: manifest.Place{File: f.path, Line: err.Line, Column: err.Column},
			Message: err.Message, Fix: err.Fix,
		}}
	}
	f.data = string(jsondoc.Compact(string(bytes.TrimSpace(text))))
	return nil
}

// CheckPattern refuses a malformed glob.
func CheckPattern(pattern string) error {
	if _, err := filepath.Match(pattern, ""); err != nil {
		return errors.New(`the pattern is malformed; close every [, or write \[ for a plain one`)
	}
	return nil
}

// matches expands a glob as a shell would, without the hidden files that editors
// leave. A plain path stands for itself, whether it exists or not.
func matches(pattern string) []string {
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{filepath.Clean(pattern)}
	}
	paths, _ := filepath.Glob(pattern) // CheckPattern has passed it
	hidden := func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return hidden(path) && !hidden(pattern) || err == nil && info.IsDir()
	})
}
