// Command bleve indexes entries with bleve, and prints how many searches it answers
// for each second of CPU time. It is a module of its own, so that the product does
// not depend on bleve. The benchmark in the folder above runs it:
//
//	bleve <file with an entry on each line> <file with a request on each line>
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/blevesearch/bleve/v2"
	"github.com/blevesearch/bleve/v2/analysis/lang/en"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: bleve <entries> <requests>")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "bleve:", err)
		os.Exit(1)
	}
}

func run(entriesPath, requestsPath string) error {
	entries, entriesErr := os.ReadFile(entriesPath)
	requests, requestsErr := os.ReadFile(requestsPath)
	if err := errors.Join(entriesErr, requestsErr); err != nil {
		return err
	}
	ix, err := build(filepath.Join(filepath.Dir(entriesPath), "bleve-index"), string(entries))
	if err != nil {
		return err
	}
	defer ix.Close()

	// The index merges its segments in the background, which is no cost of a search.
	runtime.GC()
	for before := -1.0; cpuSeconds()-before > 0.05; time.Sleep(time.Second) {
		before = cpuSeconds()
	}
	before, searches, hits := cpuSeconds(), 0, 0
	for text := range strings.Lines(string(requests)) {
		query := bleve.NewMatchQuery(text)
		query.SetField("text")
		result, err := ix.Search(bleve.NewSearchRequest(query))
		if err != nil {
			return err
		}
		searches, hits = searches+1, hits+len(result.Hits)
	}
	if hits == 0 {
		return errors.New("no search found anything")
	}
	fmt.Println(float64(searches) / (cpuSeconds() - before))
	return nil
}

// build gives bleve the least work that it can have: one field, and nothing stored.
func build(folder, entries string) (bleve.Index, error) {
	field := bleve.NewTextFieldMapping()
	field.Analyzer, field.Store, field.IncludeInAll, field.IncludeTermVectors, field.DocValues = en.AnalyzerName, false, false, false, false
	mapping := bleve.NewIndexMapping()
	mapping.ScoringModel = "bm25"
	mapping.DefaultMapping.AddFieldMappingsAt("text", field)
	ix, err := bleve.New(folder, mapping)
	if err != nil {
		return nil, err
	}
	batch := ix.NewBatch()
	for line := range strings.Lines(entries) {
		var e struct {
			Identifier, DisplayName, Description      string
			RepresentativeQueries, Capabilities, Tags []string
		}
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			return nil, err
		}
		text := fmt.Sprintln(e.DisplayName, e.Description, e.RepresentativeQueries, e.Capabilities, e.Tags)
		if err := batch.Index(e.Identifier, map[string]string{"text": text}); err != nil {
			return nil, err
		}
	}
	return ix, ix.Batch(batch)
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // which fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
