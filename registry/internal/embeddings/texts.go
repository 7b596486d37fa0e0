package embeddings

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
)

// maxTextBytes keeps an ordinary text within the 512 tokens that small models take.
const maxTextBytes = 1000

// wordBoundary finds the places where a name in camelCase or snake_case lacks a space.
var wordBoundary = regexp.MustCompile(`(\p{Ll})(\p{Lu})|_`)

// textsOf returns the texts that an item's vector is made from. A tool's text says nothing of its
// entry, so its vector outlasts a change to that.
func textsOf(it memory.Item) []string {
	if it.IsTool() {
		return []string{shorten(summaryOf(it.ToolName, it.ToolDescription), maxTextBytes)}
	}
	return entryTexts(it.EntryJSON)
}

func summaryOf(name, description string) string {
	summary := wordBoundary.ReplaceAllString(name, "$1 $2")
	if description != "" {
		summary += ": " + description
	}
	return summary
}

// entryTexts returns the texts whose vectors are averaged into an entry's. The first
// is a summary of the entry, and the rest are its representative queries.
func entryTexts(entryJSON string) []string {
	members := gjson.GetMany(entryJSON, "displayName", "description", "capabilities", "tags", "representativeQueries")
	summary := summaryOf(members[0].Str, members[1].Str)
	for _, label := range append(members[2].Array(), members[3].Array()...) {
		if len(summary) < maxTextBytes {
			summary += ", " + wordBoundary.ReplaceAllString(label.Str, "$1 $2")
		}
	}
	texts := []string{shorten(summary, maxTextBytes)}
	for _, query := range members[4].Array() {
		if text := shorten(query.Str, maxTextBytes); text != "" && len(texts) <= manifest.MaxQueries {
			texts = append(texts, text)
		}
	}
	return texts
}

// shorten trims a text, and cuts it to a number of bytes without splitting a character.
func shorten(text string, maxBytes int) string {
	text = strings.TrimSpace(text)
	return strings.ToValidUTF8(text[:min(len(text), maxBytes)], "")
}

// hashOf returns a name for a list of texts that is fit for a storage key.
func hashOf(texts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(texts, "\x00"))))
}
