package derive

import (
	"cmp"
	"slices"

	"github.com/caddyard/caddy-ard/manifest"
)

var (
	// Titles that frameworks put in when the author gives none.
	placeholderTitles = []string{"", "FastAPI", "OpenAPI definition"}
)

func openAPI(doc object, mediaType string, at Location) *Document {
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
	all := operations(doc)
	for _, operation := range all {
		ids.add(operation.id)
		own := operation.tags
		for _, tag := range own {
			tags.add(shorten(tag, maxLabel))
		}
		if operation.deprecated {
			continue
		}
		tag := cmp.Or(own...)
		if _, known := groups[tag]; !known {
			groups[tag] = len(summariesByTag)
			summariesByTag = append(summariesByTag, nil)
		}
		summariesByTag[groups[tag]] = append(summariesByTag[groups[tag]], operation.summary)
	}
	e.Capabilities, e.Tags, e.Queries = ids.items, tags.items, queries(summariesByTag)
	out := single(OpenAPI, e, at)
	out.Endpoints, out.Operation, out.Fingerprint = openAPIEndpoints(doc, at), firstPath(all), openAPIFingerprint(doc, all)
	return out
}
