package discover

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/internal/mcpprobe"
	"github.com/caddyard/caddy-ard/internal/web"
)

// streamPatience is how long a guessed path may take to show that it is an MCP server's event
// stream. Those send their first event at once, and another stream may never send one.
const streamPatience = 1500 * time.Millisecond

// probeOptions says how to ask a path as an MCP endpoint. A guess gets less effort.
func (sc *scan) probeOptions(state probeState) mcpprobe.Options {
	opts := mcpprobe.Options{Transport: sc.Client, MayFollow: sc.Client.isOnSite, Protocol: mcpprobe.Either}
	if !sc.isGuess(state) {
		return opts
	}
	// The TypeScript SDK's example has its SSE stream at /mcp, and answers a POST there with 404.
	if state.Path != "/mcp" {
		opts.Protocol = mcpprobe.Likely
	}
	// Silence says nothing of a path if the whole app hangs.
	sc.mu.Lock()
	defer sc.mu.Unlock()
	if home := sc.stateOf(Probe{Path: homePage}); home.Answered && !home.TimedOut {
		opts.Patience = streamPatience
	}
	return opts
}

// probeMCP connects to state.Path as an MCP endpoint, and updates state with the result.
func (sc *scan) probeMCP(ctx context.Context, state *probeState) error {
	endpoint, err := url.Parse(sc.Client.origin() + state.Path)
	if err != nil {
		return noDocumentError(err.Error())
	}
	server, err := mcpprobe.Inspect(ctx, endpoint, sc.probeOptions(*state))
	var live derive.LiveServer
	switch statusErr, isStatusErr := errors.AsType[*mcpprobe.StatusError](err); {
	case err == nil:
		state.Status, live = http.StatusOK, derive.LiveServer{Server: *server, Path: server.URL.RequestURI()}
		bare := sc.Client
		bare.AnonymousClient = bare.WithoutHeader()
		if names := sc.Client.As.HeaderNames(); len(names) > 0 && server.WantsCredentials(ctx, mcpprobe.Options{Transport: bare, MayFollow: bare.isOnSite}) {
			live.Headers = names
		}
	case errors.Is(err, mcpprobe.ErrNotMCP):
		return noDocumentError(err.Error())
	case !isStatusErr:
		return err
	case statusErr.Status == http.StatusUnauthorized:
		state.Status = statusErr.Status
		if live, err = sc.readOAuthMetadata(ctx, state, cmp.Or(statusErr.URL, endpoint), statusErr); err != nil {
			return err
		}
	case statusErr.RefusesHost():
		state.Status, state.Hint, state.Fix = statusErr.Status, HostRefused, statusErr.HostFix()
		return noDocumentError("the MCP server refuses the Host")
	default:
		state.Status = statusErr.Status
		return cmp.Or(web.CheckBusy(statusErr.Status, statusErr.Header), statusError(statusErr.Status, statusErr.Header))
	}

	doc, remote, err := derive.ReadLive(live, sc.Client.Host)
	if err == nil {
		state.Document = &Document{Probe: state.Probe, Document: doc, Remote: remote}
		state.Sum = maphash.Bytes(hashSeed, Documents{*state.Document}.Encode())
	}
	return err
}

// readOAuthMetadata describes an MCP server that has answered 401, from its public OAuth
// metadata.
func (sc *scan) readOAuthMetadata(ctx context.Context, state *probeState, endpoint *url.URL, statusErr *mcpprobe.StatusError) (derive.LiveServer, error) {
	paths, named := statusErr.MetadataPaths(endpoint)
	for _, path := range paths {
		resp := sc.get(ctx, probeState{Report: Report{Probe: Probe{Path: path}}})
		if resp.err == nil && resp.status != http.StatusOK {
			resp.err = statusError(resp.status, resp.header)
		}
		if errors.Is(resp.err, errStatus) {
			return derive.LiveServer{}, fmt.Errorf("its OAuth metadata at %s cannot be read (status %d)", path, resp.status)
		}
		if _, absent := errors.AsType[noDocumentError](resp.err); resp.err != nil && !absent {
			return derive.LiveServer{}, fmt.Errorf("its OAuth metadata at %s cannot be read: %w", path, resp.err)
		}
		var metadata mcpprobe.Metadata
		if json.Unmarshal(resp.body, &metadata) != nil || !sc.isResourceOf(metadata.Resource, endpoint) {
			continue
		}
		u, _ := url.Parse(metadata.Resource)
		isWholeApp := strings.Trim(u.Path, "/") == ""
		if isWholeApp && statusErr.IsSSE && !named && !sc.isConfigured(state.Path) {
			continue // Many apps have a stream of their own behind their login.
		}
		if isWholeApp && sc.requiresAuthEverywhere(state.Path) {
			state.Hint = Locked
			return derive.LiveServer{}, noDocumentError("the whole app is behind OAuth, so this need not be an MCP server")
		}
		return derive.LiveServer{Server: mcpprobe.Server{Title: metadata.Name, IsSSE: statusErr.IsSSE}, Path: endpoint.RequestURI(), Resource: metadata.Resource}, nil
	}
	if named && !sc.requiresAuthEverywhere(state.Path) {
		state.Hint = Locked
		return derive.LiveServer{}, noDocumentError(fmt.Sprintf("its OAuth metadata at %.200s is missing, or is for another resource", paths[0]))
	}
	return derive.LiveServer{}, noDocumentError("it has no public OAuth metadata")
}

// requiresAuthEverywhere reports whether the app seems to answer 401 on every path,
// because it has also done so for openapi.json under the same prefix. A 401 at a guessed
// endpoint is then no sign of an MCP server. It is false for a configured endpoint.
func (sc *scan) requiresAuthEverywhere(endpoint string) bool {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	return !sc.isConfigured(endpoint) && sc.stateOf(Probe{Path: prefixOf(sc.prefixes, endpoint).Path + "/openapi.json"}).Status == http.StatusUnauthorized
}

// isResourceOf reports whether the resource URL in OAuth metadata refers to an endpoint.
// Its host must be this site's or a private one, and its path must be empty or match the
// end of the endpoint's.
func (sc *scan) isResourceOf(resource string, endpoint *url.URL) bool {
	u, err := url.Parse(resource)
	if err != nil || len(resource) > 2000 {
		return false
	}
	name, _, ok := hostname.Split(u.Host)
	return ok && (hostname.EqualIgnoringWWW(name, sc.Client.Host) || hostname.IsPrivate(name) || sc.Client.IsPublicOrigin(u)) &&
		strings.HasSuffix(strings.TrimSuffix(endpoint.Path, "/"), strings.TrimSuffix(u.Path, "/"))
}
