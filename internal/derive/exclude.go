package derive

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// isSet reports whether a flag such as x-internal is true, in any of YAML's spellings.
func isSet(flag gjson.Result) bool {
	return slices.Contains([]string{"true", "yes", "y", "on", "1"}, strings.ToLower(flag.String()))
}

// internalTags returns the names of the tags that are marked x-internal.
func internalTags(doc object) map[string]bool {
	names := map[string]bool{}
	for _, tag := range items(doc["tags"]) {
		if isSet(tag.Get("x-internal")) {
			names[shortText(tag.Get("name"))] = true
		}
	}
	return names
}

// Exclusion says which of an OpenAPI file's operations a site does not list. The zero value
// excludes none.
type Exclusion struct {
	// Matches reports whether a path on the site is excluded.
	Matches func(path string) bool
	// Stripped is the prefix that Caddy removes before the app sees a request, if any.
	Stripped string
}

// route says where an operation is.
type route struct {
	// Bases holds the paths of its servers, each without a slash at the end.
	Bases []string `json:"bases"`
	Path  string   `json:"path"`
}

// covers reports whether a route is at or under an excluded path, on any of its servers. An
// app may not know of a stripped prefix, so the route is tried with and without that.
func (x Exclusion) covers(r route) bool {
	return x.Matches != nil && slices.ContainsFunc(r.Bases, func(base string) bool {
		return x.coversPath(base+r.Path) || x.Stripped != "" && x.coversPath(x.Stripped+base+r.Path)
	})
}

func (x Exclusion) coversPath(path string) bool {
	const maxParents = 12
	for i, parents := 1, 0; i < len(path) && parents < maxParents; i++ {
		if path[i] == '/' {
			if x.Matches(path[:i]) || x.Matches(path[:i+1]) {
				return true
			}
			parents++
		}
	}
	// Whoever excludes /admin/* means /admin too.
	return x.Matches(path) || x.Matches(path+"/")
}

// route returns where an operation is. bases are those of the document's servers. A webhook
// is nowhere on the site.
func (op operation) route(bases []string, at Location) route {
	if op.webhook {
		return route{}
	}
	if servers := op.inherited("servers"); len(servers.Raw) < maxURL && len(items(servers)) > 0 {
		bases = basePaths(resolveEndpoints(urls(servers), at))
	}
	return route{bases, "/" + strings.TrimPrefix(op.path, "/")}
}

// basePaths returns the paths of servers. Their hosts are ignored, because an app behind a
// proxy often names its private address.
func basePaths(endpoints []string) (bases []string) {
	for _, endpoint := range endpoints {
		if u, err := url.Parse(endpoint); err == nil {
			bases = append(bases, prefixBytes(strings.TrimRight(u.Path, "/"), maxQuery))
		}
	}
	if len(bases) == 0 {
		return []string{""}
	}
	slices.Sort(bases)
	return slices.Compact(bases)
}

// origin is an operation that has given an entry some of its queries, capabilities or tags.
// It is saved on disk, so every later release must be able to read it.
type origin struct {
	route
	Texts []string `json:"texts"`
}

// Exclude removes the queries, capabilities and tags that came from excluded operations.
// It is for a copy that was read under another configuration, and adds none in their place.
func (d *Document) Exclude(x Exclusion) {
	for _, o := range d.origins {
		if d.Self == nil || !x.covers(o.route) {
			continue
		}
		for _, list := range []*[]string{&d.Self.Queries, &d.Self.Capabilities, &d.Self.Tags} {
			if *list = slices.DeleteFunc(*list, func(text string) bool { return slices.Contains(o.Texts, text) }); len(*list) == 0 {
				*list = nil
			}
		}
	}
}
