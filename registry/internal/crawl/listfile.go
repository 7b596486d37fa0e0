package crawl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/caddyard/caddy-ard/internal/disk"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/manifest"
)

const maxListBytes = 64 << 20

// ListFile is a crawl_file, and the targets of its last good copy.
type ListFile struct {
	Path    string
	Targets []Target

	version string
	content []byte // kept for comparison if the file system gives no version
	lastErr string
}

// CheckFile refuses a crawl_file that cannot be read, or has a line that is not a domain or
// URL.
func CheckFile(ctx context.Context, path string) error {
	_, err := (&ListFile{Path: path}).Read(ctx)
	return err
}

// Read parses the file if it has changed. It does not return the same error twice in a
// row, so that the caller can log every error.
func (f *ListFile) Read(ctx context.Context) (changed bool, err error) {
	if disk.Unchanged(f.Path, f.version) {
		return false, nil
	}
	content, version, err := disk.Read(ctx, os.OpenFile, f.Path, maxListBytes)
	if err == nil && (f.content == nil || !bytes.Equal(content, f.content)) {
		var targets []Target
		if targets, err = parseList(f.Path, content); err == nil {
			f.Targets, changed = targets, true
		}
	}
	f.version, f.content = version, content
	if version != "" {
		f.content = nil
	}
	if err != nil && err.Error() == f.lastErr {
		return false, nil
	}
	if err != nil || changed {
		f.lastErr = fmt.Sprint(err)
	}
	return changed, err
}

// parseList parses a crawl_file, which has a domain or URL on each line. Comments start
// with #.
func parseList(path string, content []byte) (targets []Target, _ error) {
	const maxErrors = 10
	var errs []error
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(jsondoc.ToUTF8(content))), "\n") {
		line, _, _ = strings.Cut(line, "#")
		// A spreadsheet may have put quotes around it, and empty cells after it.
		if line = strings.Trim(strings.TrimSpace(line), "\"',; \t"); line == "" {
			continue
		}
		u, err := ParseTarget(line)
		if err == nil && !strings.Contains(line, "://") && !strings.ContainsAny(u.Host, ".:") && u.Host != "localhost" {
			err = fmt.Errorf("%.200q is not a domain; remove a heading, and write a private name as a URL", line)
		}
		if err == nil {
			targets = append(targets, Target{URL: u, Listed: true, MaxEntries: manifest.MaxEntries})
		} else if len(errs) < maxErrors {
			errs = append(errs, fmt.Errorf("%s:%d: %w", path, i+1, err))
		}
	}
	return targets, errors.Join(errs...)
}
