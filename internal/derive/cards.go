package derive

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/manifest"
)

func mcpCardEntry(card object, at Location) manifest.Entry {
	// An older card has the name, description and version under serverInfo. Its top-level
	// version is that of the schema.
	info := card
	if card["serverInfo"].IsObject() {
		info = membersOf(card["serverInfo"])
	}
	name := cmp.Or(title(info, card), serverName(info["name"].Str), serverName(card["name"].Str))
	e := manifest.Entry{
		Type:        manifest.TypeMCP,
		DisplayName: cmp.Or(name, at.fallbackName("MCP server")),
		Description: cmp.Or(description(info["description"].Str), description(card["description"].Str)),
		Version:     shortText(info["version"]),
	}
	names := uniqueList{max: maxCapabilities}
	var tools []operation
	for _, item := range listedTools(card) {
		tool := membersOf(item)
		id := cmp.Or(shortText(tool["name"]), shortText(item))
		// A card writes "dynamic" instead of a list if its tools can change.
		if id != "dynamic" {
			names.add(id)
		}
		summary := cmp.Or(shortText(tool["title"]), shortText(tool["annotations"].Get("title")))
		tools = append(tools, operation{path: id, summary: summary, description: textStart(tool["description"].Str)})
	}
	e.Capabilities, e.Queries = names.items, toolQueries(tools, name)
	return e
}

func listedTools(card object) []gjson.Result {
	if listed := card["tools"]; listed.Exists() {
		return items(listed)
	}
	return items(card["capabilities"].Get("tools"))
}

// toolQueries makes queries from the tools' descriptions, or else from their titles. Each
// tool is passed as an operation whose path is its name and whose summary is its title.
func toolQueries(tools []operation, serverName string) []string {
	var sentences, short []string
	for i, isHousekeeping := range findHousekeeping(tools, serverName) {
		if isHousekeeping {
			continue
		}
		switch described, titled := queryFrom(tools[i].description), queryFrom(tools[i].summary); {
		case isRequest(described):
			sentences = append(sentences, described)
		case isRequest(titled):
			sentences = append(sentences, titled)
		case titled != "" || described != "":
			short = append(short, cmp.Or(titled, described))
		}
	}
	return pickQueries(equalGroups(typicalFirst(sentences)), equalGroups(typicalFirst(short)))
}

// agentCardEntry derives the entry of an A2A agent card. The queries come from the skills'
// examples, or else their names. Their descriptions are not used, because they can contain
// a system prompt.
func agentCardEntry(card object, at Location) manifest.Entry {
	ids, tags := uniqueList{max: maxCapabilities}, uniqueList{max: maxTags}
	var tagsBySkill, examplesBySkill [][]string
	var names []string
	for _, item := range items(card["skills"]) {
		skill := membersOf(item)
		ids.add(cmp.Or(shortText(skill["id"]), shortText(skill["name"]), shortText(item)))
		own := uniqueList{max: maxTags}
		for _, tag := range texts(skill["tags"]) {
			own.add(shorten(tag, maxLabel))
		}
		examples := only(texts(skill["examples"]), isRequest)
		tagsBySkill = append(tagsBySkill, own.items)
		examplesBySkill = append(examplesBySkill, examples)
		if len(examples) == 0 {
			names = append(names, splitIdentifier(cmp.Or(title(skill), shortText(skill["name"]))))
		}
	}
	tags.add(interleave(equalGroups(tagsBySkill...))...)
	return manifest.Entry{
		Type:         manifest.TypeA2A,
		DisplayName:  cmp.Or(title(card), unlessGeneric(shortText(card["name"])), at.fallbackName("agent")),
		Description:  description(card["description"].Str),
		Version:      shortText(card["version"]),
		Capabilities: ids.items,
		Tags:         tags.items,
		Queries:      pickQueries(equalGroups(examplesBySkill...), equalGroups(only(names, isRequest)), equalGroups(only(names, isTwoWords))),
	}
}

// texts returns the strings in a list. A single string counts as a list of one.
func texts(value gjson.Result) []string {
	var out []string
	for _, item := range items(value) {
		if item.Type == gjson.String {
			out = append(out, item.Str)
		}
	}
	return out
}
