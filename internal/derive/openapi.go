package derive

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/manifest"
)

var (
	// Titles that frameworks put in when the author gives none.
	placeholderTitles = []string{"", "FastAPI", "OpenAPI definition"}
	methods           = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace", "query"}
)

func openAPI(doc object, mediaType string, at Location) manifest.Entry {
	info := index(doc["info"])
	e := manifest.Entry{
		Type:        mediaType,
		DisplayName: label(info["title"]),
		Description: cmp.Or(description(info["summary"].Str), description(firstParagraph(info["description"].Str))),
		Version:     label(info["version"]),
	}
	if slices.Contains(placeholderTitles, e.DisplayName) {
		e.DisplayName = at.Host + " API"
	}

	ids, tags := list{max: maxCapabilities}, list{max: maxTags}
	for _, tag := range items(doc["tags"]) {
		tags.add(cmp.Or(label(tag.Get("name")), label(tag)))
	}
	var summariesByTag [][]string
	groups := map[string]int{}
	for _, operation := range operations(doc["paths"]) {
		ids.add(label(operation["operationId"]))
		own := texts(operation["tags"])
		for _, tag := range own {
			tags.add(shorten(tag, maxLabel))
		}
		if operation["deprecated"].Bool() {
			continue
		}
		tag := cmp.Or(own...)
		if _, known := groups[tag]; !known {
			groups[tag] = len(summariesByTag)
			summariesByTag = append(summariesByTag, nil)
		}
		summariesByTag[groups[tag]] = append(summariesByTag[groups[tag]], operation["summary"].Str)
	}
	e.Capabilities, e.Tags, e.Queries = ids.items, tags.items, queries(summariesByTag)
	return e
}

func operations(paths gjson.Result) []object {
	var all []object
	paths.ForEach(func(_, item gjson.Result) bool {
		item.ForEach(func(method, operation gjson.Result) bool {
			if slices.Contains(methods, method.Str) {
				all = append(all, index(operation))
			}
			return len(all) < maxItems
		})
		return len(all) < maxItems
	})
	return all
}
