package crawl

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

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

var (
	// commentedLine matches a line that has a # in its first cell.
	commentedLine = regexp.MustCompile(`^(\s*(?:"[^"]*")?[^"#,;]*)#`)
	// firstSeparator matches what ends the first cell of a line.
	firstSeparator = regexp.MustCompile(`^\s*(?:"[^"]*"|[^",;\s][^,;\t]*)([,;\t])|^([,;])`)
	// addressLike matches text that is meant as a domain or URL, whether or not it is valid.
	addressLike = regexp.MustCompile(`(?i)[^\s.]\.[^\s.]{2}|\d\.\d|:[/:\d]|^localhost$`)
)

// parseList parses a crawl_file, which has a domain or URL on each line. Comments start
// with #. Of a spreadsheet's export it reads the first column, below the headings.
func parseList(path string, content []byte) (targets []Target, _ error) {
	const maxErrors = 10
	var errs []error
	rows, hasColumns := newListReader(content)
	for skipped := 0; len(errs) < maxErrors; {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			if len(targets)+len(errs) == 0 && skipped > 1 {
				return nil, fmt.Errorf("%s: the first column has no domain or URL; move them there", path)
			}
			break
		}
		// A quote within a later cell does no harm. One that is left open would hide other rows.
		if bad, ok := errors.AsType[*csv.ParseError](err); ok && (len(row) == 0 || !errors.Is(err, csv.ErrBareQuote)) {
			errs = append(errs, fmt.Errorf("%s:%d: %w; put quotes around a whole cell, or remove them", path, bad.StartLine, bad.Err))
			continue
		}
		cell, _, _ := strings.Cut(row[0], "#")
		cell = strings.Trim(strings.TrimSpace(cell), "',; \t")
		isHeading := len(targets) == 0 && (hasColumns || skipped == 0) && !slices.ContainsFunc(row, addressLike.MatchString)
		if cell == "" || isHeading {
			if strings.TrimSpace(strings.Join(row, "")) != "" {
				skipped++
			}
			continue
		}
		u, err := ParseTarget(cell)
		if err == nil && !strings.Contains(cell, "://") && !strings.ContainsAny(u.Host, ".:") && u.Host != "localhost" {
			err = fmt.Errorf("%.200q is not a domain; put domains in the first column, and write a private name as a URL", cell)
		}
		if err == nil {
			targets = append(targets, Target{URL: u, Listed: true, MaxEntries: manifest.MaxEntries})
		} else {
			line, _ := rows.FieldPos(0)
			errs = append(errs, fmt.Errorf("%s:%d: %w", path, line, err))
		}
	}
	return targets, errors.Join(errs...)
}

// newListReader returns a reader for the rows of a list, without its comments. Columns are
// separated by whichever comes first of a comma, a semicolon and a tab.
func newListReader(content []byte) (rows *csv.Reader, hasColumns bool) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(jsondoc.ToUTF8(content))), "\n")
	separator := ""
	for i, line := range lines {
		if strings.Contains(line, "#") {
			if m := commentedLine.FindStringSubmatch(line); m != nil {
				line = m[1]
			}
		}
		lines[i] = strings.TrimRightFunc(line, unicode.IsSpace)
		if separator == "" && strings.ContainsAny(lines[i], ",;\t") {
			if m := firstSeparator.FindStringSubmatch(lines[i]); m != nil {
				separator = m[1] + m[2]
			}
		}
	}
	rows = csv.NewReader(strings.NewReader(strings.Join(lines, "\n")))
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = rune(cmp.Or(separator, ",")[0]), -1, separator != "\t"
	return rows, separator != ""
}
