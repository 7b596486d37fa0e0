package discover

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/routes"
)

// probeList holds the probes that a Plan needs, given the results so far. Building
// it makes no request.
type probeList struct {
	*scan
	// probes holds every probe that is needed, in order.
	probes []Probe
	// ready holds the probes that are due and do not have to wait for an earlier one.
	ready []Probe
	// candidates holds the probes whose documents discover may list, in order of
	// precedence. It includes those that have not found a document, because one that
	// finds a document later affects the names of the others.
	candidates []candidate
	// depth holds the place of each guess among the usual paths of its kind.
	depth map[Probe]int
	// tools maps the probe of an MCP server card to the probe that has the server's tools.
	tools map[Probe]Probe
}

type candidate struct {
	Probe
	// kind is the kind of document that a guess expects. It is empty for other probes.
	kind derive.Kind
	// linked is set if the path comes from a link.
	linked bool
}

// listProbes lists the probes for the configured paths, the guesses and the links, in that
// order.
func (sc *scan) listProbes() *probeList {
	l := &probeList{scan: sc, depth: map[Probe]int{}, tools: map[Probe]Probe{}}
	for _, path := range sc.From {
		l.addConfiguredPath(path)
	}
	if !sc.Discover {
		return l
	}
	for _, path := range sc.Paths {
		l.candidates = append(l.candidates, candidate{Probe: l.addConfiguredPath(path)})
	}
	// The guesses wait for the configured paths, because a document at one of those makes
	// the guesses for its kind unnecessary.
	blocked := len(l.ready) > 0
	root := routes.Prefix{}
	for _, prefix := range append([]routes.Prefix{root}, sc.prefixes[:min(len(sc.prefixes), MaxPrefixes)]...) {
		for _, g := range guessesUnder(prefix) {
			l.addGuesses(prefix, g, blocked)
		}
		if prefix != root {
			l.addRareEndpoints(prefix, blocked)
		}
	}
	l.addLinks()
	return l
}

// add adds a probe to the list. blocked means that an earlier probe is still due and may
// make this one unnecessary. It returns the probe's document, if it has one, and whether
// the probes that follow it are blocked.
func (l *probeList) add(probe Probe, blocked bool) (doc *derive.Document, blocksNext bool) {
	l.probes = appendNew(l.probes, probe)
	state := l.stateOf(probe)
	if state.Due && (!blocked || state.Document != nil) {
		l.ready = appendNew(l.ready, probe)
	}
	if state.Document == nil {
		return nil, blocked || state.Due
	}
	return state.Document.Document, blocked || state.Due
}

// addConfiguredPath adds a GET of a path from the configuration. If that has no document,
// it also adds a probe of the path as an MCP endpoint. It returns the probe that stands
// for the path.
func (l *probeList) addConfiguredPath(path string) Probe {
	get, live := Probe{Path: path}, Probe{Path: path, Live: true}
	if l.stateOf(live).Document != nil {
		l.add(live, false)
		return live
	}
	doc, blocked := l.add(get, false)
	switch {
	case doc == nil:
		l.add(live, blocked)
	case doc.Kind == derive.MCP:
		l.addToolSources(get, doc, nil, blocked)
	}
	return get
}

// hasDocument reports whether a candidate under a prefix has a document of a kind.
func (l *probeList) hasDocument(prefix routes.Prefix, kind derive.Kind) bool {
	return slices.ContainsFunc(l.candidates, func(c candidate) bool {
		return l.stateOf(c.Probe).Document != nil && l.stateOf(c.Probe).Kind == kind && prefixOf(l.prefixes, c.Path) == prefix
	})
}

// addGuesses adds the usual paths of one kind, up to the first that has a document of that
// kind.
func (l *probeList) addGuesses(prefix routes.Prefix, g guesses, blocked bool) {
	var probes []Probe
	for _, path := range g.paths {
		probes = append(probes, Probe{Path: path})
	}
	for _, path := range g.endpoints {
		probes = append(probes, Probe{Path: path, Live: true})
	}
	for i := 0; i < len(probes) && !l.hasDocument(prefix, g.kind); i++ {
		var doc *derive.Document
		doc, blocked = l.add(probes[i], blocked)
		l.depth[probes[i]] = i
		if doc != nil && doc.Kind != g.kind {
			continue
		}
		l.candidates = append(l.candidates, candidate{Probe: probes[i], kind: g.kind})
		if doc != nil && g.kind == derive.MCP && !probes[i].Live {
			l.addToolSources(probes[i], doc, probes[i+1:], blocked)
		}
	}
}

// addRareEndpoints adds the MCP endpoints under a prefix that are only worth a request after
// certain answers. SSE is tried if /mcp was a 404, which took one request instead of two. Gradio
// is built on FastAPI, so its server is tried if there is an /openapi.json.
func (l *probeList) addRareEndpoints(prefix routes.Prefix, blocked bool) {
	mcp, api := l.stateOf(Probe{Path: prefix.Path + "/mcp", Live: true}), l.stateOf(Probe{Path: prefix.Path + "/openapi.json"})
	g := guesses{kind: derive.MCP}
	add := func(path string, isWorthIt bool) {
		if path = prefix.Path + path; isWorthIt || l.stateOf(Probe{Path: path, Live: true}).Document != nil {
			g.endpoints = append(g.endpoints, path)
		}
	}
	// A probe that waits for an answer to another is listed too, since it affects the entries' names.
	isOpen := func(s probeState) bool { return s.Outcome == "" && slices.Contains(l.probes, s.Probe) }
	add(gradioPath, isOpen(api) || api.Document != nil || api.Detail == errPlumbing.Error())
	add(ssePath, isOpen(mcp) || mcp.Status == http.StatusNotFound)
	l.addGuesses(prefix, g, blocked || mcp.Due || isOpen(api))
}

// addToolSources adds the probes that may give the tools of an MCP server card. The first
// is the card's endpoint, if that is on this site. If the card lists no tools, the later
// guesses follow, because an older card format does list them.
func (l *probeList) addToolSources(card Probe, doc *derive.Document, later []Probe, blocked bool) {
	var sources []Probe
	path := l.firstOwnEndpoint(doc)
	if path != "" {
		sources = append(sources, Probe{Path: path, Live: true})
	}
	if len(doc.Self.Capabilities) == 0 {
		for _, probe := range later {
			// If the card names its endpoint, a guessed endpoint may be another server. But an
			// older card's url may be just the home page.
			if !probe.Live || len(doc.Endpoints) == 0 || path == homePage {
				sources = append(sources, probe)
			}
		}
	}
	for _, probe := range sources {
		var other *derive.Document
		other, blocked = l.add(probe, blocked)
		if other != nil && other.Kind == derive.MCP && len(other.Self.Capabilities) > 0 {
			l.tools[card] = probe
			return
		}
	}
}

// firstOwnEndpoint returns the path of a card's first endpoint on this site, or "".
func (l *probeList) firstOwnEndpoint(card *derive.Document) string {
	for _, endpoint := range card.Endpoints {
		if path, ok := l.Client.pathOnSite("/", endpoint); ok {
			return path
		}
	}
	return ""
}

// addLinks adds the linkPages, and the paths that they link to.
func (l *probeList) addLinks() {
	var paths []string
	for _, page := range linkPages {
		if doc, _ := l.add(Probe{Path: page}, false); doc != nil {
			paths = append(paths, page)
		}
		state := l.stateOf(Probe{Path: page})
		paths = append(paths, state.Links...)
		if state.Answered {
			continue
		}
		// Links are not saved on disk. After a restart, and until the page has been read
		// again, keep the saved documents that were found through links.
		for _, probe := range slices.SortedFunc(maps.Keys(l.states), func(a, b Probe) int { return strings.Compare(a.Path, b.Path) }) {
			if saved := l.states[probe].Document; saved != nil && saved.Linked {
				paths = append(paths, probe.Path)
			}
		}
	}
	for _, path := range paths {
		probe := Probe{Path: path}
		if doc, blocked := l.add(probe, false); doc != nil && doc.Kind == derive.MCP {
			l.addToolSources(probe, doc, nil, blocked)
		}
		l.candidates = append(l.candidates, candidate{Probe: probe, linked: true})
	}
}
