package index

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Doc is one source's copy of an entry, with the members that an index sorts by.
type Doc struct {
	JSON string
	// These three share their memory with JSON, unless they have escapes.
	Identifier, Name, Version string
	FirstSeen, UpdatedAt      int64 // in Unix milliseconds
	Source                    string
	Authority                 int
	Submitter, Endpoint       string
	// State is never empty.
	State State
}

// NewDoc reads an entry of a source.
func NewDoc(source string, e Entry) *Doc {
	d := &Doc{JSON: string(e.JSON), FirstSeen: e.FirstSeen.UnixMilli(), Source: source, Authority: e.Authority}
	d.UpdatedAt, d.Submitter, d.Endpoint, d.State = d.FirstSeen, e.Submitter, e.Endpoint, cmp.Or(e.State, Unchecked)
	gjson.Parse(d.JSON).ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case IdentifierKey:
			d.Identifier = value.Str
		case "displayName":
			d.Name = value.Str
		case "version":
			d.Version = value.Str
		case "updatedAt":
			if t, err := time.Parse(time.RFC3339, strings.ToUpper(value.Str)); err == nil {
				d.UpdatedAt = t.UnixMilli()
			}
		}
		return true
	})
	return d
}

// StandardMembers returns those of an entry's members that say what it is, by name. Unlike
// gjson's Map, it takes no memory for the others, of which a publisher can invent 100,000.
func StandardMembers(entry gjson.Result) map[string]gjson.Result {
	members := map[string]gjson.Result{}
	entry.ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case IdentifierKey, "displayName", TypeKey, "url", "data", "description", "representativeQueries",
			TagsKey, "capabilities", "version", "updatedAt", "metadata":
			if _, isRepeated := members[name.Str]; !isRepeated {
				members[name.Str] = value
			}
		}
		return true
	})
	return members
}

// SortName returns the text that ByName sorts by. It is short, since a cursor goes into a URL.
func (d *Doc) SortName() string {
	const maxLength = 100
	return strings.ToValidUTF8(Fold(d.Name[:min(len(d.Name), maxLength)]), "")
}

// CompareCopies orders the docs of one identifier. The source of the first doc wins
// the identifier, and each source's versions run from the latest to the earliest.
func CompareCopies(a, b *Doc) int {
	return cmp.Or(b.Authority-a.Authority, strings.Compare(a.Source, b.Source), compareVersions(b.Version, a.Version))
}
