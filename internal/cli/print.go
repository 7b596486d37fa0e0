package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"

	"github.com/caddyard/caddy-ard/internal/audit"
	"github.com/caddyard/caddy-ard/manifest"
)

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// printable spells out whatever a terminal would act on rather than show.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// cleaned returns the report with all of the site's text made printable. JSON
// needs that too: it lets through the controls above U+007E.
func cleaned(report audit.Report) audit.Report {
	report.Target = printable(report.Target)
	report.Findings = append(manifest.Findings{}, report.Findings...)
	for i := range report.Findings {
		f := &report.Findings[i]
		for _, text := range []*string{&f.File, &f.Entry, &f.Member, &f.Message, &f.Fix} {
			*text = printable(*text)
		}
	}
	return report
}

func printJSON(w io.Writer, report audit.Report) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(cleaned(report))
}

// The graphic renditions of ECMA-48.
const (
	bold  = "1"
	faint = "2"
	green = "32"
)

var (
	severities = []manifest.Severity{manifest.Error, manifest.Warning, manifest.Note}
	colours    = map[manifest.Severity]string{manifest.Error: "31", manifest.Warning: "33", manifest.Note: "36"}
)

func printText(w io.Writer, report audit.Report, colour bool) error {
	report = cleaned(report)
	paint := func(rendition, text string) string {
		if !colour {
			return text
		}
		return "\x1b[" + rendition + "m" + text + "\x1b[0m"
	}
	var out strings.Builder
	out.WriteString(paint(bold, report.Target) + "\n")
	if len(report.Signals) > 0 {
		var states []string
		for _, signal := range report.Signals {
			state := paint(faint, "no")
			if signal.Present {
				state = paint(green, "yes")
			}
			states = append(states, signal.Name+" "+state)
		}
		out.WriteString("  signals: " + strings.Join(states, ", ") + "\n")
	}

	entry := ""
	for _, f := range grouped(report.Findings) {
		if f.Entry != entry {
			entry = f.Entry
			out.WriteString("\n" + paint(bold, "entry "+entry) + "\n")
		}
		fmt.Fprintf(&out, "  %s %s%s %s\n          fix: %s\n",
			paint(colours[f.Severity], fmt.Sprintf("%-7s", f.Severity)), position(f.Place), f.Message, paint(faint, "["+string(f.Code)+"]"), f.Fix)
	}

	var counts []string
	for _, severity := range severities {
		counts = append(counts, count(len(report.Findings.Only(severity)), string(severity), string(severity)+"s"))
	}
	out.WriteString("\n" + count(report.Entries, "entry", "entries") + ": " + strings.Join(counts, ", ") + "\n")
	_, err := io.WriteString(w, out.String())
	return err
}

// grouped puts the site's findings first and then each entry's, the worst first.
func grouped(findings manifest.Findings) manifest.Findings {
	line, first := map[string]int{"": -1}, map[string]int{}
	for i, f := range findings {
		if _, seen := first[f.Entry]; !seen && f.Entry != "" {
			line[f.Entry], first[f.Entry] = f.Line, i
		}
	}
	slices.SortStableFunc(findings, func(a, b manifest.Finding) int {
		return cmp.Or(line[a.Entry]-line[b.Entry], first[a.Entry]-first[b.Entry], slices.Index(severities, a.Severity)-slices.Index(severities, b.Severity))
	})
	return findings
}

func position(at manifest.Place) string {
	switch {
	case at.Column > 0:
		return fmt.Sprintf("line %d, column %d: ", at.Line, at.Column)
	case at.Line > 0:
		return fmt.Sprintf("line %d: ", at.Line)
	}
	return ""
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

// progress keeps one line of a terminal up to date.
type progress struct {
	out   io.Writer
	shown bool
}

func (p *progress) show(done, total int) {
	const many = 10
	if total >= many {
		p.shown = true
		_, _ = fmt.Fprintf(p.out, "\r%-30s", fmt.Sprintf("checked %d of %d", done, total))
	}
}

func (p *progress) clear() {
	if p.shown {
		_, _ = fmt.Fprintf(p.out, "\r%30s\r", "")
	}
}
