package derive

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/manifest"
)

func mcpCard(card object, at Location) manifest.Entry {
	// An older card has these under serverInfo, and its own version is the schema's.
	info := card
	if card["serverInfo"].IsObject() {
		info = index(card["serverInfo"])
	}
	name := cmp.Or(title(info, card), serverName(info["name"].Str), serverName(card["name"].Str))
	e := manifest.Entry{
		Type:        manifest.TypeMCP,
		DisplayName: cmp.Or(name, at.nameFor("MCP server")),
		Description: cmp.Or(description(info["description"].Str), description(card["description"].Str)),
		Version:     label(info["version"]),
	}
	listed := card["tools"]
	if !listed.Exists() {
		listed = card["capabilities"].Get("tools")
	}
	names := list{max: maxCapabilities}
	var tools []operation
	for _, item := range items(listed) {
		tool := index(item)
		id := cmp.Or(label(tool["name"]), label(item))
		if id != "dynamic" {
			names.add(id)
		}
		summary := cmp.Or(label(tool["title"]), label(tool["annotations"].Get("title")))
		tools = append(tools, operation{path: id, summary: summary, description: opening(tool["description"].Str)})
	}
	e.Capabilities, e.Queries = names.items, toolQueries(tools, name)
	return e
}

// toolQueries takes each tool's description, or else its title. A tool is given
// as an operation whose path is its name and whose summary is its title.
func toolQueries(tools []operation, serverName string) []string {
	picked := list{max: manifest.MaxQueries}
	for i, isHousekeeping := range housekeeping(tools, serverName) {
		if !isHousekeeping && !picked.full() {
			picked.add(cmp.Or(request(tools[i].description), request(tools[i].summary)))
		}
	}
	return picked.items
}

// agentCard takes no query from a skill's description, which can hold a system prompt.
func agentCard(card object, at Location) manifest.Entry {
	ids, tags := list{max: maxCapabilities}, list{max: maxTags}
	var tagsBySkill, examplesBySkill [][]string
	var names []string
	for _, item := range items(card["skills"]) {
		skill := index(item)
		ids.add(cmp.Or(label(skill["id"]), label(skill["name"]), label(item)))
		own := list{max: maxTags}
		for _, tag := range texts(skill["tags"]) {
			own.add(shorten(tag, maxLabel))
		}
		examples := texts(skill["examples"])
		tagsBySkill, examplesBySkill = append(tagsBySkill, own.items), append(examplesBySkill, examples)
		if !slices.ContainsFunc(examples, isRequest) {
			names = append(names, spelledOut(cmp.Or(title(skill), label(skill["name"]))))
		}
	}
	tags.add(share(evenly(tagsBySkill...))...)
	return manifest.Entry{
		Type:         manifest.TypeA2A,
		DisplayName:  cmp.Or(title(card), specific(label(card["name"])), at.nameFor("agent")),
		Description:  description(card["description"].Str),
		Version:      label(card["version"]),
		Capabilities: ids.items,
		Tags:         tags.items,
		Queries:      queries(evenly(examplesBySkill...), evenly(names)),
	}
}

// texts returns the strings of a list, or the one string that stands in its place.
func texts(value gjson.Result) []string {
	var out []string
	for _, item := range items(value) {
		if item.Type == gjson.String {
			out = append(out, item.Str)
		}
	}
	return out
}
