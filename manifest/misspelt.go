package manifest

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/spelling"
)

// guess is an unknown member, and the known one that it may be meant as.
type guess struct{ written, meant string }

// guessMember notes which known member an unknown one resembles, in name and in the type of its value.
func (o *objectParser) guessMember(name string, value gjson.Result) {
	folded := spelling.Fold(name)
	try := func(known string, fits bool) {
		if fits && folded.Means(known) && !slices.ContainsFunc(o.guesses, func(g guess) bool { return g.meant == known }) {
			o.recordLine(name, value)
			o.guesses = append(o.guesses, guess{name, known})
		}
	}
	isText := value.Type == gjson.String
	isList := value.IsArray() && value.Get("0").Type == gjson.String
	for _, f := range o.fields {
		try(f.name, isText || isList && f.list != nil || value.Type == gjson.Number && f.name == memberVersion)
	}
	for _, raw := range o.rawMembers {
		try(raw, value.IsObject())
	}
}

// reportGuesses warns about the guesses whose known member is missing. Beside the known member, or
// with a definition in the object's @context, an unknown one is an extension.
func (o *objectParser) reportGuesses() {
	for _, g := range o.guesses {
		isExtension := o.has(g.meant) || g.meant == memberURL && o.has(memberData) || g.meant == memberData && o.has(memberURL)
		if !isExtension && !defines(o.context, g.written) {
			o.add(Warning, codeMisspelt, g.written, misspelt(g.written, g.meant), "rename it to "+g.meant)
		}
	}
}

// has reports whether the object has a known member, be it valid or not.
func (o *objectParser) has(member string) bool {
	return slices.Contains(o.present, member) || slices.ContainsFunc(o.fields, func(f field) bool { return f.name == member && f.isSet() })
}

// defines reports whether a JSON-LD context defines a term.
func defines(context gjson.Result, term string) bool {
	for _, part := range context.Array() {
		for name := range jsondoc.Members(part) {
			if name == term {
				return true
			}
		}
	}
	return false
}

func misspelt(written, meant string) string {
	return quote(written) + " is not a known member, and was probably meant as " + meant
}

// memberMeantAs returns the first member of a document that may be meant as one that it lacks.
// name is empty if there is none.
func memberMeantAs(root gjson.Result, missing string) (name string, value gjson.Result) {
	for name, value := range jsondoc.Members(root) {
		if value.Type == gjson.JSON && spelling.Fold(name).Means(missing) {
			return name, value
		}
	}
	return "", gjson.Result{}
}
