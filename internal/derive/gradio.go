package derive

import (
	"slices"
	"strings"
)

// gradioFolders holds the first segments of the paths that Gradio serves for every app.
var gradioFolders = []string{
	"gradio_api", "login", "logout", "svelte", "config", "static", "assets", "favicon.ico", "theme.css", "robots.txt",
	"pwa_icon", "manifest.json", "monitoring",
}

// isGradio reports whether operations are those of a Gradio app. Others may call one, but have
// no queue of their own under its path.
func isGradio(all []operation) bool {
	return slices.ContainsFunc(all, func(op operation) bool { return op.path == "/gradio_api/queue/join" })
}

// isGradioRoute reports whether an operation of a Gradio app comes from Gradio itself.
func isGradioRoute(op operation) bool {
	segments := op.segments()
	return len(segments) == 0 || slices.Contains(gradioFolders, segments[0]) ||
		strings.HasPrefix(op.id, "page_route_") || strings.HasPrefix(op.id, "page_redirect_")
}

// markGradioRoutes marks as internal what Gradio adds to an app.
func markGradioRoutes(all []operation) []operation {
	if isGradio(all) {
		for i, op := range all {
			all[i].internal = op.internal || isGradioRoute(op)
		}
	}
	return all
}
