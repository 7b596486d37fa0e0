package inject

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/caddyard/caddy-ard/internal/web"
)

// misparsed matches pages that html.Parse reads differently from browsers. Inside
// a script, it forgets a <!-- at the next < that does not start a tag.
var misparsed = regexp.MustCompile(`(?is)<script.*<!--.*<[^/a-z].*<script`)

// FuzzRewrite checks that only the markup is added, however the page is compressed
// and split. It uses html.Parse to check where the markup went.
func FuzzRewrite(f *testing.F) {
	for i, marked := range pages {
		if len(marked) < 1000 {
			f.Add(strings.Replace(marked, "§", "", 1), uint8(i), uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, page string, size, variant uint8) {
		if strings.Contains(page, "/inserted") {
			return
		}
		got, outcome := rewrite(t, page, "identity", 1<<30, false)
		coding := []string{"identity", "identity", "identity", "identity", "identity", "gzip", "zstd", "br"}[variant%8]
		if split, _ := rewrite(t, page, coding, int(size)%16+1, variant%2 == 0); split != got {
			t.Fatalf("whole: %q\nsplit: %q", got, split)
		}
		if strings.Replace(got, testMarkup, "", 1) != page || (got != page) != (outcome == Edited) {
			t.Fatalf("%s: %q", outcome, got)
		}

		before, beforeErr := parse(page)
		after, afterErr := parse(got)
		if beforeErr != nil || afterErr != nil || misparsed.MatchString(page) {
			return
		}
		switch outcome {
		case Edited:
			checkPosition(t, got, before, after)
		case skipPresent:
			if !slices.ContainsFunc(slices.Collect(headOf(before).ChildNodes()), hasRel) {
				t.Fatal("the head has no such link")
			}
		case skipFragment, skipNoBody:
			if start := strings.ToLower(page); strings.HasPrefix(start, "<!doctype html>") || strings.HasPrefix(start, "<html>") || strings.HasPrefix(start, "<head>") {
				t.Fatal("this is a page")
			}
		}
	})
}

// checkPosition checks that the markup is the last element of the head, and that the
// rest of the page parses as before.
func checkPosition(t *testing.T, got string, before, after *html.Node) {
	t.Helper()
	upTo, rest, _ := strings.Cut(got, testMarkup)
	head := headOf(after)
	children := slices.Collect(head.ChildNodes())
	at := slices.IndexFunc(children, hasRel)
	if at < 0 || !slices.Contains(children[at].Attr, html.Attribute{Key: "href", Val: "/inserted"}) {
		t.Fatalf("the first such link in the head is not the inserted one: %q", got)
	}
	// The parser moves a late <meta> or <script> back into a head that </head> has closed.
	if at != len(children)-1 && !strings.HasPrefix(strings.ToLower(rest), "</head") {
		t.Fatalf("the head goes on after %q", upTo)
	}
	head.RemoveChild(children[at])
	if render(after) != render(before) {
		t.Fatalf("%q parses as\n%s\nnot as\n%s", got, render(after), render(before))
	}
}

func parse(page string) (*html.Node, error) {
	return html.Parse(strings.NewReader(strings.TrimPrefix(page, bom)))
}

func headOf(document *html.Node) *html.Node {
	for n := range document.Descendants() {
		if n.DataAtom == atom.Head {
			return n
		}
	}
	return new(html.Node)
}

func hasRel(n *html.Node) bool {
	return n.DataAtom == atom.Link && slices.ContainsFunc(n.Attr, func(a html.Attribute) bool { return a.Key == "rel" && web.HasRel(a.Val, "ard") })
}

func render(document *html.Node) string {
	var out strings.Builder
	_ = html.Render(&out, document) // what it cannot render is cut off in both trees alike
	return out.String()
}
