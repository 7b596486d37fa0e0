package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sort"
	"strings"
)

// entry is an entry of a manifest.
type entry struct {
	Identifier   string   `json:"identifier"`
	DisplayName  string   `json:"displayName"`
	Type         string   `json:"type"`
	URL          string   `json:"url"`
	Description  string   `json:"description"`
	Queries      []string `json:"representativeQueries,omitempty"`
	Capabilities []string `json:"capabilities,omitempty"`
	Tags         []string `json:"tags,omitempty"`
	Support      *support `json:"support,omitempty"`
}

// support is a member that ARD does not define.
type support struct {
	Region string `json:"region"`
}

var entryTypes = []string{"application/mcp-server-card+json", "application/a2a-agent-card+json", "application/openapi+json", "application/ai-skill+md"}

func manifestOf(entries []entry) []byte {
	encoded, _ := json.Marshal(map[string][]entry{"entries": entries}) // which holds only strings
	return encoded
}

// corpus makes up text that follows Zipf's law: the word of rank n comes 1/n times
// as often as the first. As in English, the first few are stop words.
type corpus struct {
	words []string
	// upTo holds the sum of the weights of the words up to each.
	upTo []float64
}

const (
	vocabulary = 100_000
	stopWords  = "the of and to a in is for that with on as by it from or at this an your"
)

func newCorpus() *corpus {
	const consonants, vowels = "bcdfghklmnprstvw", "aeiou"
	random := rand.New(rand.NewPCG(1, 2))
	c := &corpus{words: strings.Fields(stopWords)}
	for taken := map[string]bool{}; len(c.words) < vocabulary; {
		var word []byte
		for range 2 + random.IntN(2) {
			word = append(word, consonants[random.IntN(len(consonants))], vowels[random.IntN(len(vowels))])
		}
		if word = append(word, consonants[random.IntN(len(consonants))]); !taken[string(word)] {
			taken[string(word)], c.words = true, append(c.words, string(word))
		}
	}
	var sum float64
	for rank := range c.words {
		sum += 1 / float64(rank+1)
		c.upTo = append(c.upTo, sum)
	}
	return c
}

func (c *corpus) pick(random *rand.Rand, n int) []string {
	picked := make([]string, n)
	for i := range picked {
		picked[i] = c.words[sort.SearchFloat64s(c.upTo, random.Float64()*c.upTo[len(c.upTo)-1])]
	}
	return picked
}

func (c *corpus) text(random *rand.Rand, least, most int) string {
	return strings.Join(c.pick(random, least+random.IntN(most-least+1)), " ")
}

// entries returns n entries of about 600 bytes. Each revision has other text.
func (c *corpus) entries(source, revision, n int) []entry {
	random := rand.New(rand.NewPCG(uint64(source), uint64(revision)))
	entries := make([]entry, n)
	for i := range entries {
		entries[i] = entry{
			Identifier: fmt.Sprintf("urn:air:%s:tools:t%d", tenantHost(source), i), URL: fmt.Sprintf("https://%s/t%d", tenantHost(source), i),
			DisplayName: c.text(random, 2, 3), Type: entryTypes[random.IntN(len(entryTypes))], Description: c.text(random, 14, 44),
			Queries: []string{c.text(random, 4, 9), c.text(random, 4, 9), c.text(random, 4, 9)}, Capabilities: c.pick(random, 2), Tags: c.pick(random, 3),
			Support: &support{fmt.Sprint("r", random.IntN(20))},
		}
	}
	return entries
}

// requests returns n requests, which are the same on every run.
func (c *corpus) requests(n, leastWords, mostWords int) []string {
	random := rand.New(rand.NewPCG(3, 1<<32))
	requests := make([]string, n)
	for i := range requests {
		requests[i] = c.text(random, leastWords, mostWords)
	}
	return requests
}
