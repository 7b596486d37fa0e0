package discover

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/caddyard/caddy-ard/internal/source"
)

// Scanner is the source of an app's documents. Its copy is the result of
// Documents.Encode, and its version is what is known of each path.
type Scanner struct {
	Plan
	Client AnonymousClient
	// OnRead is told the outcome for each path.
	OnRead func(source.Outcome)
}

var errSomeFailed = errors.New("some of the app's documents cannot be read")

// scan is the state of one call of Scanner.Read.
type scan struct {
	*Scanner

	mu    sync.Mutex
	reads map[string]Read
	// stop is why no more guesses are made in this call.
	stop error
}

var errTimedOut = errors.New("a path has timed out")

// Read asks for the paths that are due. After a timeout it returns what it has,
// and asks to be called again. So a document is listed without waiting for the
// paths that hang, and other hosts get their turn in between.
func (s *Scanner) Read(ctx context.Context, req source.Request) (source.Result, error) {
	sc := &scan{Scanner: s, reads: restore(req)}
	sc.markDue(req.Scope)
	for asked := map[string]bool{}; ; {
		var tasks []func()
		for _, path := range sc.next() {
			if !asked[path] {
				asked[path], tasks = true, append(tasks, func() { sc.ask(ctx, path) })
			}
		}
		if len(tasks) == 0 {
			return sc.result()
		}
		before := sc.documents(sc.walk(sc.known))
		source.Parallel(ctx, tasks)
		if ctx.Err() != nil {
			return source.Result{}, ctx.Err()
		}
		// A document that has gone may have moved to a path that missed before.
		if slices.ContainsFunc(before, func(d Document) bool { return sc.known(d.Path).Document == nil }) {
			for path, read := range sc.reads {
				read.Due = read.Due || !asked[path]
				sc.reads[path] = read
			}
		}
	}
}

func (sc *scan) known(path string) Read {
	if read, ok := sc.reads[path]; ok {
		return read
	}
	return Read{Report: Report{Path: path}, Due: true}
}

func (sc *scan) markDue(scope source.Scope) {
	failing := sc.failing(sc.walk(sc.known))
	for path, read := range sc.reads {
		read.Due = read.Due || scope == source.Everything ||
			scope >= source.Known && (read.Document != nil || sc.gives(path)) ||
			scope >= source.Failures && slices.Contains(failing, path)
		sc.reads[path] = read
	}
}

// next returns the paths to ask for now. Those that had a document come first,
// since a guard may have been put in front of them.
func (sc *scan) next() []string {
	w := sc.walk(sc.known)
	// One path after the other would take too long on an app that lets them hang.
	if slices.ContainsFunc(w.paths, func(path string) bool { return sc.known(path).TimedOut }) {
		w.next = slices.DeleteFunc(w.paths, func(path string) bool { return !sc.known(path).Due })
		// Nor may its documents wait for guesses, which the next call makes.
		if slices.ContainsFunc(w.next, func(path string) bool { return sc.known(path).Document != nil }) {
			sc.stop = cmp.Or(sc.stop, errTimedOut)
		}
	}
	rank := func(path string) int {
		if read := sc.known(path); read.Document == nil {
			return 1 + read.Failures
		}
		return 0
	}
	slices.SortStableFunc(w.next, func(a, b string) int { return rank(a) - rank(b) })
	return w.next
}

func (sc *scan) ask(ctx context.Context, path string) {
	sc.mu.Lock()
	last, stopped := sc.known(path), sc.stop != nil
	sc.mu.Unlock()
	if stopped && last.Document == nil {
		return
	}
	read, err := sc.read(ctx, last)

	sc.mu.Lock()
	defer sc.mu.Unlock()
	sc.reads[path] = read
	if _, busy := errors.AsType[source.BusyError](err); busy {
		sc.stop = err
	} else if read.TimedOut {
		sc.stop = cmp.Or(sc.stop, errTimedOut)
	} else {
		sc.stop = cmp.Or(sc.stop, err)
	}
}

// maxGuesses is how often a guess is made of an app that fails on every path it lacks.
const maxGuesses = 2

// failing returns the paths whose reads have failed. Many apps answer 500, or
// nothing, on all paths that they lack. On those, such a guess counts as a miss.
func (sc *scan) failing(w walk) []string {
	var failing, mayBeMisses []string
	guesses, appIsUp := 0, false
	for _, path := range w.paths {
		read := sc.known(path)
		isGuess := read.Document == nil && !sc.gives(path)
		if isGuess {
			guesses++
		}
		switch {
		case read.Outcome != source.Failed:
			appIsUp = appIsUp || read.Outcome != ""
		case isGuess && read.Failures == maxGuesses && (read.TimedOut || read.Status == http.StatusInternalServerError):
			mayBeMisses = append(mayBeMisses, path)
		default:
			failing = append(failing, path)
		}
	}
	if appIsUp && len(mayBeMisses) > guesses/2 {
		return failing
	}
	return append(failing, mayBeMisses...)
}

func (sc *scan) result() (source.Result, error) {
	w := sc.walk(sc.known)
	failing := sc.failing(w)
	_, busy := errors.AsType[source.BusyError](sc.stop)
	result := source.Result{Outcome: source.Absent}
	var reads []Read
	answered := false
	for _, path := range w.paths {
		read := sc.known(path)
		reads = append(reads, read)
		unsettled := read.Due || slices.Contains(failing, path)
		answered = answered || read.Outcome == source.Found || read.Outcome == source.Absent
		result.More = result.More || read.Due && !busy
		result.Partial = result.Partial || unsettled && !read.Answered
		result.Stale = result.Stale || unsettled && read.Document != nil
	}
	result.Stale = result.Stale || !answered
	result.Version = encodeReads(reads)
	if docs := sc.documents(w); len(docs) > 0 {
		result.Outcome, result.Body = source.Found, docs.Encode()
	}
	switch {
	case busy:
		return result, sc.stop
	case len(failing) > 0:
		return result, errSomeFailed
	}
	return result, nil
}

func (sc *scan) documents(w walk) Documents {
	var docs Documents
	for _, path := range slices.Concat(w.listed, w.paths) {
		if doc := sc.known(path).Document; doc != nil && docs.At(path) == nil {
			docs = append(docs, Document{Path: path, Listed: slices.Contains(w.listed, path), Second: slices.Contains(w.second, path), Document: doc})
		}
	}
	return docs
}
