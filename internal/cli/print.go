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
	"unicode/utf16"

	"golang.org/x/term"

	"github.com/caddyard/caddy-ard/internal/cli/audit"
	"github.com/caddyard/caddy-ard/manifest"
)

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// printable escapes control characters, so that text from a site cannot control the
// terminal.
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

// printableReport returns a copy of the report with printable applied to all text that may
// come from the site.
func printableReport(report audit.Report) audit.Report {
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

// printableLines applies printable to each line of text. It indents all lines but the
// first, so that none can be mistaken for the command's own output.
func printableLines(text, indent string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "    "), "\n")
	for i := range lines {
		lines[i] = printable(lines[i])
	}
	return strings.Join(lines, "\n"+indent)
}

// printJSON prints indented JSON. It also escapes the control characters above U+007E,
// which encoding/json leaves as they are.
func printJSON[T any](w io.Writer, value T) error {
	var encoded, out strings.Builder
	enc := json.NewEncoder(&encoded)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	if err := enc.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// These are parameters of the ANSI escape sequence that sets a text style (SGR in
// ECMA-48).
const (
	bold  = "1"
	faint = "2"
	green = "32"
)

var (
	severities     = []manifest.Severity{manifest.Error, manifest.Warning, manifest.Note}
	severityColors = map[manifest.Severity]string{manifest.Error: "31", manifest.Warning: "33", manifest.Note: "36"}
)

// style says whether output has colours.
type style bool

func styleFor(w io.Writer) style { return style(isTerminal(w) && os.Getenv("NO_COLOR") == "") }

func (s style) colorize(rendition, text string) string {
	if !s {
		return text
	}
	return "\x1b[" + rendition + "m" + text + "\x1b[0m"
}

// finding formats a finding and its fix. place goes before the message.
func (s style) finding(f manifest.Finding, place string) string {
	return fmt.Sprintf("  %s %s %s\n          fix: %s\n", s.colorize(severityColors[f.Severity], printable(fmt.Sprintf("%-7s", f.Severity))),
		printable(place+f.Message), s.colorize(faint, "["+printable(string(f.Code))+"]"), printableLines(f.Fix, "               "))
}

// countBySeverity returns a text such as "1 error, 0 warnings, 2 notes".
func countBySeverity(findings manifest.Findings) string {
	var counts []string
	for _, severity := range severities {
		counts = append(counts, count(len(findings.Only(severity)), string(severity), string(severity)+"s"))
	}
	return strings.Join(counts, ", ")
}

// printText prints a report. place gives the text that goes before a finding's message.
func printText(w io.Writer, report audit.Report, s style, place func(manifest.Place) string) error {
	report, paint := printableReport(report), s.colorize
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
	for _, f := range groupByEntry(report.Findings) {
		if f.Entry != entry {
			entry = f.Entry
			out.WriteString("\n" + paint(bold, "entry "+entry) + "\n")
		}
		out.WriteString(s.finding(f, place(f.Place)))
	}
	out.WriteString("\n" + count(report.Entries, "entry", "entries") + ": " + countBySeverity(report.Findings) + "\n")
	_, err := io.WriteString(w, out.String())
	return err
}

// groupByEntry sorts findings in place. Those on the whole site come first, and then those
// of each entry in the order of the document. Within a group, the most severe come first.
func groupByEntry(findings manifest.Findings) manifest.Findings {
	line, first := map[string]int{"": -1}, map[string]int{}
	for i, f := range findings {
		if _, seen := first[f.Entry]; !seen && f.Entry != "" {
			line[f.Entry], first[f.Entry] = f.Line, i
		}
	}
	slices.SortStableFunc(findings, func(a, b manifest.Finding) int {
		return cmp.Or(line[a.Entry]-line[b.Entry], first[a.Entry]-first[b.Entry], a.Severity.Compare(b.Severity))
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

// fileAndPosition is for findings that may be on several documents.
func fileAndPosition(at manifest.Place) string {
	if at.File == "" {
		return position(at)
	}
	return at.File + ": " + position(at)
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

// progress shows a counter on one line of a terminal.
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
