package mcpprobe

import (
	"context"
	"slices"
)

// WantsCredentials reports whether a server that has been inspected with credentials keeps any
// of its tools from a client without them, which opts describes. It is true after any failure,
// since servers refuse in all sorts of ways.
func (s *Server) WantsCredentials(ctx context.Context, opts Options) bool {
	if s.IsSSE {
		opts.Protocol = SSE
	}
	bare, err := Inspect(ctx, s.URL, opts)
	if err != nil {
		return true
	}
	shown := map[string]bool{}
	for _, tool := range bare.Tools {
		shown[tool.Name] = true
	}
	return slices.ContainsFunc(s.Tools, func(tool Tool) bool { return !shown[tool.Name] })
}
