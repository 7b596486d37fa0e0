package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// toolSet is MCP servers, and requests that should find their tools.
type toolSet struct {
	servers  []toolServer
	requests []toolRequest
}

type toolServer struct {
	name  string
	tools []*mcp.Tool
}

// toolRequest has, for each of its labels, the tools that satisfy it.
type toolRequest struct {
	text   string
	labels [][]toolRef
}

type toolRef struct {
	server int
	name   string
}

func readJSON(folder, first, second string) (a, b gjson.Result, _ error) {
	x, firstErr := os.ReadFile(filepath.Join(folder, first))
	y, secondErr := os.ReadFile(filepath.Join(folder, second))
	return gjson.ParseBytes(x), gjson.ParseBytes(y), errors.Join(firstErr, secondErr)
}

// readMCPProxy counts each label whose relevance is above zero.
func readMCPProxy(folder string) (set toolSet, _ error) {
	corpus, golden, err := readJSON(folder, "corpus_v1.tools.json", "retrieval_golden_v1.json")
	byID := map[string][]toolRef{}
	for _, tool := range corpus.Get("tools").Array() {
		server, name := tool.Get("server").Str, tool.Get("tool").Str
		at := slices.IndexFunc(set.servers, func(s toolServer) bool { return s.name == server })
		if at < 0 {
			at, set.servers = len(set.servers), append(set.servers, toolServer{name: server})
		}
		set.servers[at].tools = append(set.servers[at].tools, &mcp.Tool{Name: name, Description: tool.Get("description").Str, InputSchema: json.RawMessage(`{"type":"object"}`)})
		byID[tool.Get("tool_id").Str] = []toolRef{{at, name}}
	}
	for _, query := range golden.Get("queries").Array() {
		request := toolRequest{text: query.Get("query").Str}
		for _, id := range query.Get("labels.#(relevance>0)#.tool_id").Array() {
			request.labels = append(request.labels, byID[id.Str])
		}
		set.requests = append(set.requests, request)
	}
	return set, err
}

// readLiveMCPBench takes a label to mean any tool of that name. It leaves out labels that match none.
func readLiveMCPBench(folder string) (set toolSet, _ error) {
	servers, tasks, err := readJSON(folder, "tools.json", "all_annotations.json")
	byName := map[string][]toolRef{}
	for at, listed := range servers.Array() {
		server := toolServer{name: listed.Get("tools.*.server_name").Str}
		err = errors.Join(err, json.Unmarshal([]byte(listed.Get("tools.*.tools").Raw), &server.tools))
		for _, tool := range server.tools {
			byName[tool.Name] = append(byName[tool.Name], toolRef{at, tool.Name})
		}
		set.servers = append(set.servers, server)
	}
	for _, task := range tasks.Array() {
		request := toolRequest{text: fmt.Sprintf("%.2000s", task.Get("Question").Str)} // One has an image, past the registry's limit.
		for line := range strings.Lines(task.Get("Annotator Metadata.Tools").Str) {
			_, name, _ := strings.Cut(line, ".") // after its number
			if tools := byName[strings.TrimSpace(name)]; tools != nil && !slices.ContainsFunc(request.labels, func(l []toolRef) bool { return l[0] == tools[0] }) {
				request.labels = append(request.labels, tools)
			}
		}
		if len(request.labels) > 0 {
			set.requests = append(set.requests, request)
		}
	}
	return set, err
}

// toolsQuality prints how well the registry finds tools.
func (b *bench) toolsQuality(ctx context.Context) error {
	for _, data := range []struct {
		name, folder string
		read         func(string) (toolSet, error)
	}{{"mcpproxy", b.mcpProxy, readMCPProxy}, {"LiveMCPBench", b.liveMCPBench, readLiveMCPBench}} {
		id := strings.ToLower(data.name)
		if data.folder == "" {
			printRow(data.name, "not measured without `-"+id+"`")
			continue
		}
		set, err := data.read(data.folder)
		if err == nil {
			err = b.recall(ctx, data.name+", by keywords", set, "id "+id)
		}
		if err == nil && b.embeddings != "" {
			err = b.recall(ctx, data.name+", with embeddings", set, "id "+id+"-meaning\n"+b.embeddingsOption())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", data.name, err)
		}
	}
	return nil
}

// recall serves each server live behind ard discover, and prints the mean share of a request's labels that the
// first five tools of find_tools satisfy, and the first five entries of a search.
func (b *bench) recall(ctx context.Context, name string, set toolSet, options string) error {
	host := func(server int) string { return fmt.Sprintf("s%d.example", server) }
	var addrs []string
	tools := 0
	for _, server := range set.servers {
		app := httptest.NewServer(server.handler())
		defer app.Close()
		addrs, tools = append(addrs, app.Listener.Addr().String()), tools+len(server.tools)
	}
	s, err := b.caddyWith(ctx, "", func(port string) string {
		var sites strings.Builder
		fmt.Fprintf(&sites, "http://:%s {\nard_registry {\nlocal\n%s\n}\n}\n", port, options)
		for i, addr := range addrs {
			fmt.Fprintf(&sites, "http://%s:%s {\nard discover\nreverse_proxy %s {\nheader_up Host {upstream_hostport}\n}\n}\n", host(i), port, addr)
		}
		return sites.String()
	})
	if err != nil {
		return err
	}
	defer s.stop()
	if err := s.awaitTools(ctx, len(set.servers), tools); err != nil {
		return err
	}
	agent, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: "http://" + s.addr + "/mcp"}, nil)
	if err != nil {
		return err
	}
	defer agent.Close()

	var ofTools, ofServers, refused float64
	for _, request := range set.requests {
		// The search comes first, since it waits until the text is embedded.
		entries, searchErr := s.search(ctx, request.text)
		if errors.Is(searchErr, errKeywordsOnly) { // The model's server refuses a text with too many tokens.
			refused, searchErr = refused+1, nil
		}
		found, err := findTools(ctx, agent, request.text)
		if err = errors.Join(searchErr, err); err != nil {
			return err
		}
		isOf := func(r result, tool toolRef) bool { return strings.Contains(r.Identifier, ":"+host(tool.server)+":") }
		ofServers += request.share(entries, isOf)
		ofTools += request.share(found, func(r result, tool toolRef) bool { return isOf(r, tool) && r.Name == tool.name })
	}
	n := float64(len(set.requests))
	printRow(name, fmt.Sprintf("Recall@5 of %.3f for tools and %.3f for servers, over %.0f requests, of which %.0f fell back to keywords", ofTools/n, ofServers/n, n, refused))
	return nil
}

// share returns the share of the request's labels that the first five results satisfy.
func (r toolRequest) share(results []result, is func(result, toolRef) bool) (share float64) {
	for _, label := range r.labels {
		if slices.ContainsFunc(results[:min(len(results), 5)], func(found result) bool {
			return slices.ContainsFunc(label, func(tool toolRef) bool { return is(found, tool) })
		}) {
			share += 1 / float64(len(r.labels))
		}
	}
	return share
}

func findTools(ctx context.Context, agent *mcp.ClientSession, text string) ([]result, error) {
	reply, err := agent.CallTool(ctx, &mcp.CallToolParams{Name: "find_tools", Arguments: map[string]string{"query": text}})
	if err != nil {
		return nil, err
	}
	if reply.IsError {
		return nil, fmt.Errorf("find_tools refuses %.100q", text)
	}
	var found struct{ Tools []result }
	encoded, err := json.Marshal(reply.StructuredContent)
	err = errors.Join(err, json.Unmarshal(encoded, &found))
	return found.Tools, err
}

// handler serves the tools at /mcp. None can be called.
func (s toolServer) handler() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: s.name, Version: "1.0.0"}, nil)
	for _, tool := range s.tools {
		server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, errors.ErrUnsupported
		})
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	return mux
}
