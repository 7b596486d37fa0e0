package discover

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/source"
)

// walk is a plan applied to what is known of an app. It makes no request.
type walk struct {
	*scan
	// probes holds every probe that matters, in order.
	probes []Probe
	// next holds the due probes that wait for no other.
	next []Probe
	// candidates holds the probes that discover may list, in order of precedence.
	// Those without a document yet are there for their kind, if they have one.
	candidates []candidate
	// tools leads from an MCP card to the probe that has its tools.
	tools map[Probe]Probe
}

type candidate struct {
	Probe
	kind   derive.Kind
	linked bool
}

func (sc *scan) walk() *walk {
	w := &walk{scan: sc, tools: map[Probe]Probe{}}
	for _, path := range sc.From {
		w.given(path)
	}
	if !sc.Discover {
		return w
	}
	for _, path := range sc.Paths {
		w.candidates = append(w.candidates, candidate{Probe: w.given(path)})
	}
	// A given path that has a document spares the guesses for its kind.
	blocked := len(w.next) > 0
	for _, prefix := range slices.Concat([]Prefix{{}}, sc.prefixes[:min(len(sc.prefixes), MaxPrefixes)]) {
		for _, place := range prefix.places() {
			w.search(prefix, place, blocked)
		}
	}
	w.followLinks()
	return w
}

// visit returns a probe's document, and whether the probes after it must wait.
func (w *walk) visit(probe Probe, blocked bool) (*derive.Document, bool) {
	w.probes = appendNew(w.probes, probe)
	read := w.known(probe)
	if read.Due && (!blocked || read.Document != nil) {
		w.next = appendNew(w.next, probe)
	}
	if read.Document == nil {
		return nil, blocked || read.Due
	}
	return read.Document.Document, blocked || read.Due
}

// given asks a path as an MCP endpoint if a GET gives no document.
func (w *walk) given(path string) Probe {
	get, live := Probe{Path: path}, Probe{Path: path, Live: true}
	if w.known(live).Document != nil {
		w.visit(live, false)
		return live
	}
	doc, blocked := w.visit(get, false)
	switch {
	case doc == nil:
		w.visit(live, blocked)
	case doc.Kind == derive.MCP:
		w.findTools(get, doc, nil, blocked)
	}
	return get
}

// has reports whether a candidate under a prefix has a document of a kind.
func (w *walk) has(prefix Prefix, kind derive.Kind) bool {
	return slices.ContainsFunc(w.candidates, func(c candidate) bool {
		return w.known(c.Probe).Document != nil && w.known(c.Probe).Kind == kind && prefixOf(w.prefixes, c.Path) == prefix
	})
}

// search follows a place to the first document of its kind.
func (w *walk) search(prefix Prefix, at place, blocked bool) {
	var probes []Probe
	for _, path := range at.paths {
		probes = append(probes, Probe{Path: path})
	}
	for _, path := range at.endpoints {
		probes = append(probes, Probe{Path: path, Live: true})
	}
	for i := 0; i < len(probes) && !w.has(prefix, at.kind); i++ {
		var doc *derive.Document
		if doc, blocked = w.visit(probes[i], blocked); doc != nil && doc.Kind != at.kind {
			continue
		}
		w.candidates = append(w.candidates, candidate{Probe: probes[i], kind: at.kind})
		if doc != nil && at.kind == derive.MCP && !probes[i].Live {
			w.findTools(probes[i], doc, probes[i+1:], blocked)
		}
	}
}

// findTools looks for the tools of an MCP card: at its endpoint, if that is on
// this site, or else in an older card among the later probes.
func (w *walk) findTools(card Probe, doc *derive.Document, later []Probe, blocked bool) {
	sources := w.ownEndpoints(doc)
	if len(doc.Self.Capabilities) == 0 {
		sources = append(sources, slices.DeleteFunc(slices.Clone(later), func(p Probe) bool { return p.Live && len(doc.Endpoints) > 0 })...)
	}
	for _, probe := range sources {
		var other *derive.Document
		if other, blocked = w.visit(probe, blocked); other != nil && other.Kind == derive.MCP && len(other.Self.Capabilities) > 0 {
			w.tools[card] = probe
			return
		}
	}
}

// ownEndpoints returns the first endpoint of a card that is on this site, if one is.
func (w *walk) ownEndpoints(card *derive.Document) []Probe {
	for _, endpoint := range card.Endpoints {
		if path, ok := w.Client.ownPath("/", endpoint); ok {
			return []Probe{{Path: path, Live: true}}
		}
	}
	return nil
}

func (w *walk) followLinks() {
	var paths []string
	for _, page := range linkPages {
		if doc, _ := w.visit(Probe{Path: page}, false); doc != nil {
			paths = append(paths, page)
		}
		read := w.known(Probe{Path: page})
		paths = append(paths, read.Links...)
		if read.Answered {
			continue
		}
		// After a restart, a saved document is all that is left of the link to it.
		for _, probe := range slices.SortedFunc(maps.Keys(w.reads), func(a, b Probe) int { return strings.Compare(a.Path, b.Path) }) {
			if saved := w.reads[probe].Document; saved != nil && saved.Linked {
				paths = append(paths, probe.Path)
			}
		}
	}
	for _, path := range paths {
		probe := Probe{Path: path}
		if doc, blocked := w.visit(probe, false); doc != nil && doc.Kind == derive.MCP {
			w.findTools(probe, doc, nil, blocked)
		}
		w.candidates = append(w.candidates, candidate{Probe: probe, linked: true})
	}
}

// maxGuesses is how often a guess is made of an app that fails on every path it lacks.
const maxGuesses = 2

// failing returns the probes that have failed. On all paths that they lack, many
// apps answer 500, hang or close the connection. On those, such a guess counts as a miss.
func (w *walk) failing() []Probe {
	var failing, mayBeMisses []Probe
	guesses, appIsUp := 0, false
	for _, probe := range w.probes {
		read := w.known(probe)
		isGuess := read.Document == nil && !w.gives(probe.Path)
		if isGuess {
			guesses++
		}
		switch {
		case read.Outcome != source.Failed:
			appIsUp = appIsUp || read.Outcome != ""
		case isGuess && read.Failures == maxGuesses && (read.TimedOut || read.Status == http.StatusInternalServerError || read.Detail == errClosed.Error()):
			mayBeMisses = append(mayBeMisses, probe)
		default:
			failing = append(failing, probe)
		}
	}
	if appIsUp && len(mayBeMisses) > guesses/2 {
		return failing
	}
	return append(failing, mayBeMisses...)
}
