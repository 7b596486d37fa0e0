package index

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/publicsuffix"

	"github.com/caddyard/caddy-ard/manifest"
)

// An index has room for a number of items from each entry. An item is a value, or a word that
// the entry has not had before. The figures keep an entry within 4 times its bytes in the
// embedded index, or within 32 KiB if that is more.
const (
	// An entry has room for minItems, or for one item in every bytesPerItem of its JSON.
	minItems     = 1200
	bytesPerItem = 16
	// countedItems is how many items a value of CountedKeys stands for, besides its text.
	countedItems = 12
	// itemMemory and entryMemory are the most that an item and an entry without any take.
	itemMemory  = 19
	entryMemory = 512

	maxListedPath = 100
)

// CountedKeys are the keys that facets count most often. An index keeps their values ready for that.
var CountedKeys = []string{TypeKey, PublisherKey, TagsKey}

// distinctMembers are the members whose values differ from entry to entry.
var distinctMembers = []string{IdentifierKey, "displayName", "description", "representativeQueries", "url", "data", "updatedAt"}

// IsDistinct reports whether the values at a path differ from entry to entry.
func IsDistinct(path string) bool {
	member, _, _ := strings.Cut(path, ".")
	return slices.Contains(distinctMembers, member)
}

// IsListed reports whether the values at a path belong to an Extract. Listing the entries for
// each distinct value, or for each definition in a context, would only waste memory.
func IsListed(path string) bool {
	member, _, _ := strings.Cut(path, ".")
	return len(path) <= maxListedPath && member != "@context" && !IsDistinct(member)
}

// Value is a value that Key.Each finds at a path.
type Value struct{ Path, Text string }

// Extract is the part of an entry that is indexed, which for any ordinary entry is all of it.
type Extract struct {
	// Values holds the values at the paths for which IsListed is true.
	Values []Value
	// IsCut is set if there was no room for some of the values or words.
	IsCut bool

	// texts holds the words of each text, in order and with their repeats. Those of
	// textFields[n] end at ends[n].
	texts [][]string
	ends  [len(textFields)]int
	// identifierWords holds the words of the publisher and of the names after it.
	identifierWords []string
	// wholeQueries holds the queries that can earn the ListedBonus.
	wholeQueries []string
	// items counts those that are taken. copied counts the bytes that a Doc holds besides its JSON.
	items, copied int
}

// NewExtract reads an entry. Values may take three quarters of its room, and words take the rest.
func NewExtract(json string) *Extract {
	x, entry := &Extract{Values: make([]Value, 0, 16)}, gjson.Parse(json)
	members := StandardMembers(entry)
	for _, name := range []string{IdentifierKey, "displayName", "version"} {
		if raw := members[name].Raw; strings.Contains(raw, `\`) {
			x.copied += len(raw)
		}
	}
	room := max(minItems-x.copied/bytesPerItem, minItems/2, len(json)/bytesPerItem)

	// These two come first, so that they are never left out for other values.
	x.addValue(PublisherKey, manifest.Entry{Identifier: members[IdentifierKey].Str}.Publisher(), room)
	x.addValues(TypeKey, members[TypeKey], room)
	entry.ForEach(func(key, value gjson.Result) bool {
		if key.Str != TypeKey {
			x.addValues(key.Str, value, room*3/4)
		}
		return !x.IsCut
	})

	members["representativeQueries"].ForEach(func(_, query gjson.Result) bool {
		if len(query.Str) <= maxQueryLength {
			x.wholeQueries = append(x.wholeQueries, query.Str)
			x.items++
		}
		return len(x.wholeQueries) < maxQueries
	})
	known := make(map[string]struct{}, 64)
	x.identifierWords = slices.Concat(x.takeWords(identifierText(members[IdentifierKey].Str), known, room)...)
	for i, field := range textFields {
		x.texts = append(x.texts, x.takeWords(members[field.member], known, room)...)
		x.ends[i] = len(x.texts)
	}
	dropSmallWords(x.texts[x.ends[0]:]) // A name keeps all its words.
	return x
}

// identifierText returns an identifier without "urn:air:" and the publisher's "com" or "co.uk", which
// say nothing of the entry. It is short, so that it leaves room for the other words.
func identifierText(identifier string) gjson.Result {
	const maxLength = 256
	segments := strings.SplitN(identifier[:min(len(identifier), maxLength)], ":", 4)
	if len(segments) < 4 {
		return gjson.Result{}
	}
	publisher := strings.ToLower(segments[2])
	if suffix, _ := publicsuffix.PublicSuffix(publisher); suffix != publisher {
		publisher = strings.TrimSuffix(publisher, suffix)
	}
	return gjson.Result{Type: gjson.String, Str: publisher + " " + segments[3]}
}

// take reports whether there is room for more items, and counts them if so.
func (x *Extract) take(items, room int) bool {
	if x.items+items > room {
		x.IsCut = true
		return false
	}
	x.items += items
	return true
}

// addValues adds all that Key.Each would find at a path, and at the paths below it.
func (x *Extract) addValues(path string, value gjson.Result, room int) {
	switch {
	case !IsListed(path):
	case value.Type == gjson.JSON:
		value.ForEach(func(name, item gjson.Result) bool {
			if name.Type == gjson.String {
				x.addValues(path+"."+name.Str, item, room)
			} else {
				x.addValues(path, item, room)
			}
			return !x.IsCut
		})
	case value.Type == gjson.Null, path == PublisherKey:
	case value.Type == gjson.String:
		x.addValue(path, Key{Path: path}.Normalize(value.Str), room)
	default:
		x.addValue(path, value.Raw, room)
	}
}

func (x *Extract) addValue(path, text string, room int) {
	items := 1
	if slices.Contains(CountedKeys, path) {
		items = countedItems + len(text)/bytesPerItem
	}
	if x.take(items, room) {
		x.Values = append(x.Values, Value{path, text})
	}
}

// takeWords returns the words of a text or of each text in a list, up to the first for which there is no room.
// known holds the words that the entry has had.
func (x *Extract) takeWords(texts gjson.Result, known map[string]struct{}, room int) (byText [][]string) {
	words := make([]string, 0, min(len(texts.Raw)/4, 64))
	isFull := false
	add := func(word string) {
		if isFull = isFull || len(words) == maxWords; isFull {
			x.IsCut = true
			return
		}
		if _, ok := known[word]; !ok {
			if isFull = !x.take(1, room); isFull {
				return
			}
			known[word] = struct{}{}
		}
		words = append(words, word)
	}
	texts.ForEach(func(_, text gjson.Result) bool {
		start := len(words)
		if eachWord(text.Str, true, add); len(words) > start {
			byText = append(byText, words[start:len(words):len(words)])
		}
		return !isFull
	})
	return byText
}

// MemoryOf returns the most bytes that an entry takes in the embedded index, without its
// embedding. It takes less if it shares words and values with other entries.
func MemoryOf(entry []byte) int {
	x := NewExtract(string(entry))
	// The allocator rounds a size up by as much as a quarter.
	return entryMemory + (len(entry)+x.copied)*5/4 + x.items*itemMemory
}
