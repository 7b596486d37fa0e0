package derive

import (
	"slices"
	"strings"
)

// gradioPaths holds the paths outside /gradio_api that Gradio serves itself. An app may have
// routes of its own beside them, such as /assets/{id}.
var gradioPaths = []string{
	"login", "login/huggingface", "login/callback", "logout", "svelte/{path}", "config", "static/{path}", "assets/{path}",
	"favicon.ico", "theme.css", "robots.txt", "pwa_icon", "pwa_icon/{size}", "manifest.json",
	"monitoring", "monitoring/summary", "monitoring/{key}",
}

// isGradio reports whether operations are those of a Gradio app. Others may call one, but have
// no queue of their own under its path.
func isGradio(all []operation) bool {
	return slices.ContainsFunc(all, func(op operation) bool { return op.path == "/gradio_api/queue/join" })
}

// isGradioRoute reports whether an operation of a Gradio app comes from Gradio itself.
func isGradioRoute(op operation) bool {
	segments := op.segments()
	return len(segments) == 0 || segments[0] == "gradio_api" || slices.Contains(gradioPaths, strings.Join(segments, "/")) ||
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
