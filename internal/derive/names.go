package derive

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// The members in which documents keep a name for people, the best first.
	titleMembers = []string{"title", "displayName", "display_name", "display-name", "x-displayName", "name_for_human", "humanName", "human_name"}

	// A name made of these words alone says what a thing is built with, and not what it is.
	genericWords = setOf(`an the my your new default untitled unnamed generated example sample title name
		mcp a2a api apis openapi open swagger rest restful http web remote ui
		server service agent app application project backend definition documentation docs specification spec schema
		fast fastapi fastmcp ninja ninjaapi fastify litestar apiflask elysia mcpserver`)

	// These are the defaults of FastMCP, Visual Studio, mcp-handler and Flasgger.
	madeUpName = regexp.MustCompile(`^(?:FastMCP-[0-9a-f]{4}|WebApplication\d+.*|mcp-typescript server on vercel|A swagger API)$`)
)

// isGeneric reports whether a name would fit any number of other services. An empty one does.
func isGeneric(name string) bool {
	return madeUpName.MatchString(name) ||
		!slices.ContainsFunc(words(name), func(word string) bool { return !genericWords[word] && !isVersion(word) })
}

// title returns the first name for people that one of the objects has, unless it is generic.
func title(objects ...object) string {
	for _, o := range objects {
		for _, member := range titleMembers {
			if name := label(o[member]); !isGeneric(name) {
				return name
			}
		}
	}
	return ""
}

// specific returns name, unless it is generic.
func specific(name string) string {
	if isGeneric(name) {
		return ""
	}
	return name
}

// serverName makes a name from an MCP server's <namespace>/<name>. If the name is
// generic it goes by the namespace, as in "acme MCP server" for com.acme/server.
func serverName(full string) string {
	full = head(full, 4*maxLabel)
	if strings.Contains(full, " ") { // It is a name for people, in which a slash ends no namespace.
		return specific(shorten(full, maxLabel))
	}
	slash := strings.LastIndexByte(full, '/')
	if name := shorten(full[slash+1:], maxLabel); !isGeneric(name) {
		return name
	}
	labels := strings.Split(strings.TrimPrefix(full[:max(slash, 0)], "@"), ".")
	if len(labels) > 1 {
		labels = labels[1:] // The first label of a reversed domain is com or the like.
	}
	for _, owner := range slices.Backward(labels) {
		if !isGeneric(owner) && !slices.Contains([]string{"www", "co", "com", "org", "github"}, owner) {
			return shorten(owner+" MCP server", maxLabel)
		}
	}
	return ""
}

// nameFor names a nameless thing after where it is, as in "shop.example billing API"
// for /billing/openapi.json. The prefix tells two apps on one host apart.
func (at Location) nameFor(thing string) string {
	prefix, _, nested := strings.Cut(strings.Trim(at.Path, "/"), "/")
	if !nested || len(prefix) < 2 || strings.ContainsAny(prefix, ".%?") || isGeneric(prefix) {
		prefix = ""
	}
	return strings.Join(strings.Fields(at.Host+" "+head(prefix, maxLabel)+" "+thing), " ")
}
