package memory

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// ordinaryTools returns a function that makes tools of about 300 bytes, whose words follow Zipf's law.
func ordinaryTools() func(n int) index.Tool {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 8, 20_000)
	text := func(n int) string {
		words := make([]string, n)
		for i := range words {
			words[i] = letters(int(zipf.Uint64()))
		}
		return strings.Join(words, " ")
	}
	return func(n int) index.Tool {
		return index.Tool{Name: strings.ReplaceAll(text(2), " ", "_") + letters(n), Description: text(20), Parameters: text(24)}
	}
}

func letters(n int) string {
	return fmt.Sprintf("z%c%c%c%c", 'a'+n%26, 'a'+n/26%26, 'a'+n/676%26, 'a'+n/17576%26)
}

func withTools(entries []index.Entry, count int, tool func(n int) index.Tool) []index.Entry {
	for i := range entries {
		for n := range count {
			entries[i].Tools = append(entries[i].Tools, tool(i*count+n))
		}
	}
	return entries
}

func TestToolMemoryIsAnUpperBound(t *testing.T) {
	const count = 66
	// unique returns a text of 1,000 bytes, with no word that another tool has.
	unique := func(n int, word func(int) string) (text string) {
		for i := n * 400; len(text) < 1000; i++ {
			text += word(i)
		}
		return text
	}
	texts := func(word func(int) string) func(int) index.Tool {
		return func(n int) index.Tool {
			return index.Tool{Name: letters(n), Description: unique(2*n, word), Parameters: unique(2*n+1, word)}
		}
	}
	for name, tool := range map[string]func(int) index.Tool{
		"ordinary":     ordinaryTools(),
		"only a name":  func(n int) index.Tool { return index.Tool{Name: letters(n)} },
		"unique words": texts(func(i int) string { return letters(i)[1:] + " " }),
		"camel case":   texts(func(i int) string { return "A" + letters(i)[1:] + []string{"", " "}[i%2] }),
		"Han":          texts(func(i int) string { return string(rune(0x4e00 + i*i/7%20_000)) }),
		"words of 33":  texts(func(i int) string { return letters(i/800/33*800 + i%800)[1:] + " " }),
	} {
		m, entries := new(Index), withTools(ordinary(1), count, tool)
		put(t, m, "first", withTools(ordinary(1), 1, ordinaryTools()))
		put(t, m, "source", ordinary(1))
		before := liveHeap()
		put(t, m, "source", entries)
		heap, estimate := liveHeap()-before, 0
		runtime.KeepAlive(m)
		for _, tool := range entries[0].Tools {
			estimate += index.ToolMemory(tool)
		}
		if heap > estimate || name == "ordinary" && heap > count<<10 {
			t.Errorf("%s: a tool takes %d bytes, and the estimate is %d", name, heap/count, estimate/count)
		}
	}
}

func TestAChangeOfStatusKeepsTheDoc(t *testing.T) {
	m, entries := new(Index), withTools(ordinary(1), 3, ordinaryTools())
	put(t, m, "source", entries)
	before := m.docs[0]
	entries[0].State, entries[0].Endpoint = index.Down, "https://shop0.example/mcp"
	put(t, m, "source", entries)
	if after := m.docs[0]; after.State != index.Down || before.State != index.Unchecked || &after.toolIDs[0] != &before.toolIDs[0] {
		t.Errorf("the doc went from %+v to %+v", before, after)
	}
}

func TestRemovedToolsLeaveNothing(t *testing.T) {
	m, tool := new(Index), ordinaryTools()
	for _, count := range []int{5, 40, 0, 20} {
		put(t, m, "source", withTools(ordinary(1+count%7), count, tool))
	}
	put(t, m, "source", nil)
	if x := m.tools; len(x.terms.common)+len(slices.Concat(x.terms.rare...))+x.count != 0 || x.totalLength != 0 || len(x.free) != len(x.owners) {
		t.Errorf("%d tools and %d common terms are left, and %d of %d IDs are free", x.count, len(x.terms.common), len(x.free), len(x.owners))
	}
}

func TestListsAreEditedAsCopiesPastMaxMoved(t *testing.T) {
	long := make(postings, maxMoved+1)
	for i := range long {
		long[i] = posting{doc: docID(i), count: 1}
	}
	lists := termLists{common: map[term]postings{1: long}}
	edits := lists.prepare(func(yield func(term, postings) bool) { yield(1, postings{{doc: 0}}) })
	lists.commit(edits)
	if got := lists.get(1); long[0].doc != 0 || !slices.Equal(got, long[1:]) {
		t.Errorf("the old list starts with %v, and the new one with %v", long[0], got[0])
	}
}

// BenchmarkToolChange replaces the first 2,000 of 300,000 tools. It reports the longest that a reader
// has waited, and the heap of a tool.
func BenchmarkToolChange(b *testing.B) {
	m, tool, before := new(Index), ordinaryTools(), liveHeap()
	for source := range 150 {
		put(b, m, fmt.Sprint(source), withTools(ordinary(1), 2000, tool))
	}
	heap, stop := liveHeap()-before, timeReaders(m)
	for b.Loop() {
		put(b, m, "0", withTools(ordinary(1), 2000, tool))
	}
	b.ReportMetric(stop().Seconds()*1000, "stall-ms")
	b.ReportMetric(float64(heap)/float64(m.tools.count), "heap-B/tool")
}
