//go:build outside && unix

package apps

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// callAt connects the official client to an endpoint, and returns the text of a tool's answer.
func callAt(t *testing.T, endpoint, tool string, arguments map[string]any) string {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: endpoint}, nil)
	testbed.Must(t, err)
	defer session.Close()
	return answerOf(t, session, tool, arguments)
}

// argumentsFor gives a value to each argument that a tool requires, and validates the result.
func argumentsFor(t *testing.T, tool gjson.Result, value string) map[string]any {
	t.Helper()
	var schema jsonschema.Schema
	testbed.Must(t, json.Unmarshal([]byte(tool.Get("inputSchema").Raw), &schema))
	arguments := map[string]any{}
	for _, name := range schema.Required {
		arguments[name] = value
	}
	resolved, err := schema.Resolve(nil)
	testbed.Must(t, err)
	testbed.Must(t, resolved.Validate(arguments))
	return arguments
}

// request makes the request of an operation whose arguments are in its path.
func request(t *testing.T, tool gjson.Result, arguments map[string]any) string {
	t.Helper()
	path := tool.Get("path").Str
	for name, value := range arguments {
		if in := tool.Get("inputSchema.properties." + name + ".x-in").Str; in != "path" {
			t.Fatalf("%s belongs in %q", name, in)
		}
		path = strings.ReplaceAll(path, "{"+name+"}", url.PathEscape(fmt.Sprint(value)))
	}
	req, err := http.NewRequestWithContext(t.Context(), tool.Get("method").Str, tool.Get("endpoint").Str+path, nil)
	testbed.Must(t, err)
	resp, err := http.DefaultClient.Do(req)
	testbed.Must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: status %d, %v: %s", req.URL, resp.StatusCode, err, body)
	}
	return string(body)
}

func TestAnAgentFindsAToolAndCallsIt(t *testing.T) {
	nodePort, giteaPort := testbed.FreePort(), testbed.FreePort()
	node, gitea := sdkExample(t, "simpleStreamableHttp", nodePort), "http://127.0.0.1:"+giteaPort
	greeter, tides := "http://"+start(t, node, nodePort)+"/mcp", "http://"+startPython(t, "tides")+"/mcp"
	startGitea(t, giteaPort, gitea)
	c := testbed.Start(t, testbed.Config{Site: fmt.Sprintf("ard_registry {\ncrawl %s %s %s/swagger.v1.json\nrecheck 1s\n}", greeter, tides, gitea)})
	find := func(words string) gjson.Result {
		return gjson.Get(callAt(t, "http://127.0.0.1:"+c.Port+"/mcp", "find_tools", map[string]any{"query": words}), "tools")
	}
	testbed.Eventually(t, "the three servers are up", func() bool {
		counts := c.Do("POST", "/explore", `{"resultType": {"facets": [{"field": "caddyard:status.state"}]}}`)
		return counts.JSON(`facets.caddyard:status\.state.buckets.#(value=="up").count`) == "3"
	})

	const greeting = "give someone a simple greeting"
	for _, job := range []struct{ words, endpoint, tool, value, want string }{
		{"when is the next high tide in Whitby", tides, "high_tide", "Whitby", "High tide in Whitby is at noon."},
		{greeting, greeter, "greet", "Ada", "Hello, Ada!"},
		{"get information about a gitignore template", gitea + "/api/v1", "getGitignoreTemplateInfo", "Go", "go.work"},
	} {
		found := find(job.words)
		tool := found.Get("0")
		if tool.Get("name").Str != job.tool || tool.Get("endpoint").Str != job.endpoint || tool.Get("status.state").Str != "up" {
			t.Fatalf("%q finds %s", job.words, found)
		}
		var answer string
		if arguments := argumentsFor(t, tool, job.value); tool.Get("method").Exists() {
			answer = request(t, tool, arguments)
		} else {
			answer = callAt(t, tool.Get("endpoint").Str, tool.Get("name").Str, arguments)
		}
		if !strings.Contains(answer, job.want) {
			t.Errorf("%s gave %s", job.tool, answer)
		}
	}

	// An operation with a body, which Gitea describes through a reference.
	tool := find("create a milestone").Get("0")
	if got := tool.Get("[method,path,inputSchema.required,inputSchema.properties.body.properties.title.type]").Raw; got != `["POST","/repos/{owner}/{repo}/milestones",["owner","repo"],"string"]` {
		t.Errorf("got %s from %s", got, tool)
	}

	testbed.Must(t, node.Process.Kill())
	testbed.Eventually(t, "the answer says that the server is down", func() bool {
		return find(greeting).Get(`#(name=="greet").status.state`).Str == "down"
	})
	if state := find("high tide").Get("0.status.state").Str; state != "up" {
		t.Errorf("another server is %s", state)
	}
}
