package site

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/disk"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/manifest"
)

// fileKey identifies a fileSet. Blocks with an equal key share one.
type fileKey struct {
	pattern string
	isData  bool
	refresh time.Duration
	persist bool
}

// fileSet watches the files that one pattern matches, or one data_file, for all the blocks
// of a configuration. It has two refreshers. schedule decides when the whole set is
// checked, and calls Read. Read then uses perFile for each file, so that each has its own
// last good copy.
type fileSet struct {
	fileKey
	log      *zap.Logger
	schedule source.Refresher[struct{}]
	state    source.State[struct{}]
	perFile  source.Refresher[parsedFile]
	current  atomic.Pointer[fileList]
}

// parsedFile is the content of a manifest file or of a data_file.
type parsedFile struct {
	manifest *manifest.Manifest
	repairs  manifest.Findings
	// hasEntries is set if every host serves some entry of the manifest.
	hasEntries bool
	data       []byte
}

// file is one of the operator's files at one moment.
type file struct {
	path string
	source.Status[parsedFile]
}

// readErrors returns the reasons why the last read of the file failed.
func (f file) readErrors() manifest.Findings {
	return findingsOf(f.Err, f.path, "check the path and its permissions; a relative path starts at Caddy's working directory")
}

// fileList is an immutable snapshot of a fileSet.
type fileList struct {
	files []file
	// states holds the state of each file by its path. It is nil until the first read.
	states map[string]*source.State[parsedFile]
	fileSummary
}

// fileSummary is what a request needs to know of a list of files.
type fileSummary struct {
	sum        uint64
	size       int
	hasEntries bool
	partial    bool // whether some file has no good copy
}

func (s *fileSummary) add(other fileSummary) {
	s.sum, s.size = maphash.Comparable(seed, [2]uint64{s.sum, other.sum}), s.size+other.size
	s.hasEntries, s.partial = s.hasEntries || other.hasEntries, s.partial || other.partial
}

// fileSet returns the set for key, and reads it if it is new.
func (s *Shared) fileSet(key fileKey, log *zap.Logger) *fileSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	if set, ok := s.files[key]; ok {
		return set
	}
	set := &fileSet{fileKey: key, log: log}
	set.schedule = source.Refresher[struct{}]{Policy: source.Policy{Refresh: key.refresh, Local: true}, Context: s.ctx}
	set.perFile = source.Refresher[parsedFile]{Parse: parseManifestFile, Context: s.ctx, OnRead: s.counter(kindFile)}
	kind := kindFile
	if key.isData {
		kind, set.perFile.Parse = kindDataFile, parseDataFile
	}
	// Servers with different working directories may share a data directory.
	if pattern, err := filepath.Abs(key.pattern); err == nil && key.persist {
		set.perFile.Store = s.folder.Store(kind + " " + pattern)
		set.perFile.Store.SetReadOnly(true)
	}
	set.current.Store(new(fileList))
	set.schedule.Read(s.ctx, &set.state, set.job())
	s.files[key] = set
	return set
}

// startSaving saves the present copies, and lets later reads save theirs.
func (set *fileSet) startSaving() {
	set.perFile.Store.SetReadOnly(false)
	for path, state := range set.current.Load().states {
		state.SaveIn(set.perFile.Store, path)
	}
}

func (set *fileSet) job() source.Job[struct{}] { return source.Job[struct{}]{Source: set} }

// Read implements source.Source. It stores its result in set.current, and so always
// reports Unchanged.
func (set *fileSet) Read(ctx context.Context, _ source.Request) (source.Result, error) {
	paths := []string{set.pattern}
	if !set.isData {
		paths = expandGlob(set.pattern)
	}
	last, list := set.current.Load(), &fileList{states: map[string]*source.State[parsedFile]{}}
	for _, path := range paths {
		state := last.states[path]
		if state == nil {
			state = new(source.State[parsedFile])
		}
		list.states[path] = state
		// A refresher's key is called Host, and here it is the file's path.
		job := source.Job[parsedFile]{Host: path, Source: source.Func(readFile)}
		if last.states != nil { // At load, loadFiles deals with the errors.
			job.OnChange = func(before, after source.Status[parsedFile]) { logEdit(set.log, file{path, before}, file{path, after}) }
		}
		f := file{path, set.perFile.Read(ctx, state, job)}
		list.files = append(list.files, f)
		list.add(fileSummary{sum: f.Copy.Sum(), size: f.Copy.Size(), hasEntries: f.Copy.Value.hasEntries, partial: !f.HasCopy()})
	}
	for path := range last.states {
		if list.states[path] == nil { // A new file of that name must not get this one's copy.
			set.perFile.Store.Remove(ctx, path)
		}
	}
	if ctx.Err() == nil {
		set.current.Store(list)
	}
	return source.Result{Outcome: source.Unchanged}, nil
}

// readFile is the source of one file, whose path is in req.Host.
func readFile(ctx context.Context, req source.Request) (source.Result, error) {
	if disk.Unchanged(req.Host, req.Version) {
		return source.Result{Outcome: source.Unchanged, Version: req.Version}, nil
	}
	content, version, err := disk.Read(ctx, os.OpenFile, req.Host, manifest.MaxBytes)
	if err != nil {
		return source.Result{}, err
	}
	return source.Result{Outcome: source.Found, Body: content, Version: version}, nil
}

func parseManifestFile(path string, content []byte) (parsedFile, error) {
	m, repairs := manifest.Parse(path, content)
	if m == nil {
		return parsedFile{}, refused(repairs)
	}
	_, checked := m.Check(manifest.Site{}, manifest.Operator)
	if findings := slices.Concat(repairs, checked); findings.Err() != nil {
		return parsedFile{}, refusedError(findings.Only(manifest.Error))
	}
	return parsedFile{manifest: m, repairs: repairs, hasEntries: servesEveryHost(m)}, nil
}

// MaxDataDepth is how deeply a member's value may be nested. The manifest, its list of
// entries and the entry take three levels.
const MaxDataDepth = manifest.MaxDepth - 3

func parseDataFile(path string, content []byte) (parsedFile, error) {
	text := jsondoc.ToUTF8(content)
	value, err := jsondoc.Parse(text, MaxDataDepth)
	if err == nil && !value.IsObject() {
		err = &jsondoc.Error{Message: "the data is not a JSON object", Fix: "write the document itself, as {...}"}
	}
	if err != nil {
		return parsedFile{}, refusedError{{
			Code: codeBadData, Severity: manifest.Error, Place: manifest.Place{File: path, Line: err.Line, Column: err.Column},
			Message: err.Message, Fix: err.Fix,
		}}
	}
	return parsedFile{data: jsondoc.Compact(string(bytes.TrimSpace(text)))}, nil
}

// CheckPattern refuses a malformed glob.
func CheckPattern(pattern string) error {
	if _, err := filepath.Match(pattern, ""); err != nil {
		return errors.New(`the pattern is malformed; close every [, or write \[ for a plain one`)
	}
	return nil
}

// expandGlob expands a glob as a shell would, and so skips the hidden files that editors
// leave. A path without wildcards is returned as it is, even if the file does not exist.
func expandGlob(pattern string) []string {
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{filepath.Clean(pattern)}
	}
	paths, _ := filepath.Glob(pattern) // CheckPattern has accepted it.
	hidden := func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return hidden(path) && !hidden(pattern) || err == nil && info.IsDir()
	})
}
