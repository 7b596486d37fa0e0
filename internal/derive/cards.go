package derive

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/manifest"
)

func mcpCard(card object, at Location) manifest.Entry {
	// An older card has these under serverInfo, and its own version is the schema's.
	info := card
	if card["serverInfo"].IsObject() {
		info = index(card["serverInfo"])
	}
	name := info["name"].Str
	e := manifest.Entry{
		Type:        manifest.TypeMCP,
		DisplayName: cmp.Or(label(info["title"]), label(card["title"]), shorten(name[strings.LastIndexByte(name, '/')+1:], maxLabel), at.Host+" MCP server"),
		Description: cmp.Or(description(info["description"].Str), description(card["description"].Str)),
		Version:     label(info["version"]),
	}
	tools := card["tools"]
	if !tools.Exists() {
		tools = card["capabilities"].Get("tools")
	}
	names := list{max: maxCapabilities}
	var sentences []string
	for _, tool := range items(tools) {
		if name := cmp.Or(label(tool.Get("name")), label(tool)); name != "dynamic" {
			names.add(name)
		}
		sentences = append(sentences, firstSentence(tool.Get("description").Str))
	}
	e.Capabilities, e.Queries = names.items, queries([][]string{sentences})
	return e
}

func agentCard(card object, at Location) manifest.Entry {
	ids, tags := list{max: maxCapabilities}, list{max: maxTags}
	var tagsBySkill, examplesBySkill [][]string
	for _, skill := range items(card["skills"]) {
		ids.add(cmp.Or(label(skill.Get("id")), label(skill.Get("name")), label(skill)))
		tagsBySkill = append(tagsBySkill, texts(skill.Get("tags")))
		examplesBySkill = append(examplesBySkill, texts(skill.Get("examples")))
	}
	for tag := range inTurn(tagsBySkill) {
		tags.add(shorten(tag, maxLabel))
	}
	return manifest.Entry{
		Type:         manifest.TypeA2A,
		DisplayName:  cmp.Or(label(card["name"]), at.Host+" agent"),
		Description:  description(card["description"].Str),
		Version:      label(card["version"]),
		Capabilities: ids.items,
		Tags:         tags.items,
		Queries:      queries(examplesBySkill),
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
