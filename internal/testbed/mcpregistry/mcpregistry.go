// Package mcpregistry is a stand-in for the official MCP registry's read routes. Like that one, it
// pages by name and version, and does not count it as an update when a version becomes the latest.
package mcpregistry

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Path is that of the list of servers.
const Path = "/v0.1/servers"

// Registry is an http.Handler. The zero value has no servers.
type Registry struct {
	// Skew is how far its clock is ahead.
	Skew time.Duration

	mu sync.Mutex
	// servers has each name's versions, the earliest first.
	servers map[string][]version
	names   []string // sorted, or nil after a change
	sent    int
}

type version struct {
	number, object, status string
	updatedAt              time.Time
}

// Server returns the object of a server with one remote.
func Server(name, number, description, endpoint string) string {
	return fmt.Sprintf(`{"$schema":"https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json","name":%q,"description":%q,"version":%q,`+
		`"remotes":[{"type":"streamable-http","url":%q}]}`, name, description, number, endpoint)
}

// Publish adds a version as a server's latest, as if that had happened some time ago. Versions
// must be published in the order of their text.
func (r *Registry) Publish(name, number, object string, ago time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.servers == nil {
		r.servers = map[string][]version{}
	}
	r.servers[name], r.names = append(r.servers[name], version{number, object, "active", r.now().Add(-ago)}), nil
}

// SetStatus makes a version active, deprecated or deleted.
func (r *Registry) SetStatus(name, number, status string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := &r.servers[name][slices.IndexFunc(r.servers[name], func(v version) bool { return v.number == number })]
	v.status, v.updatedAt = status, r.now()
}

// Forget removes a server without a trace, which only other registries do.
func (r *Registry) Forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.servers, name)
	r.names = nil
}

// Sent returns how many records have been sent since the last call.
func (r *Registry) Sent() (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	count, r.sent = r.sent, 0
	return count
}

func (r *Registry) now() time.Time { return time.Now().Add(r.Skew).UTC() }

// latest returns the place of a name's last version that is not deleted, or else of its last.
func (r *Registry) latest(name string) int {
	for i, v := range slices.Backward(r.servers[name]) {
		if v.status != "deleted" {
			return i
		}
	}
	return len(r.servers[name]) - 1
}

func (r *Registry) record(name string, i int) string {
	r.sent++
	v := r.servers[name][i]
	return fmt.Sprintf(`{"server":%s,"_meta":{"io.modelcontextprotocol.registry/official":{"status":%q,"statusChangedAt":%[3]q,"publishedAt":%[3]q,"updatedAt":%[3]q,"isLatest":%t}}}`,
		v.object, v.status, v.updatedAt.Format(time.RFC3339Nano), i == r.latest(name))
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.Header().Set("Date", r.now().Format(http.TimeFormat))
	w.Header().Set("Content-Type", "application/json")
	name := strings.TrimSuffix(strings.TrimPrefix(req.URL.Path, Path+"/"), "/versions/latest")
	switch i := r.latest(name); {
	case req.URL.Path == Path:
		r.list(w, req)
	case i >= 0 && r.servers[name][i].status != "deleted" && strings.Contains(req.URL.RawPath, "%2F"):
		fmt.Fprint(w, r.record(name, i))
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

func (r *Registry) list(w http.ResponseWriter, req *http.Request) {
	query := req.URL.Query()
	limit, _ := strconv.Atoi(query.Get("limit"))
	since, err := time.Parse(time.RFC3339, query.Get("updated_since"))
	if limit < 1 || limit > 100 || err != nil && query.Has("updated_since") {
		w.WriteHeader(http.StatusUnprocessableEntity)
		return
	}
	if r.names == nil {
		r.names = slices.Sorted(maps.Keys(r.servers))
	}
	afterName, afterNumber, _ := strings.Cut(query.Get("cursor"), ":")
	start, _ := slices.BinarySearch(r.names, afterName)
	var records []string
	cursor := ""
	for _, name := range r.names[start:] {
		for i, v := range r.servers[name] {
			switch {
			case len(records) == limit, name == afterName && v.number <= afterNumber, !v.updatedAt.After(since):
			case query.Get("version") == "latest" && i != r.latest(name):
			case v.status == "deleted" && since.IsZero() && query.Get("include_deleted") != "true":
			default:
				records = append(records, r.record(name, i))
				if len(records) == limit {
					cursor = fmt.Sprintf(`"nextCursor":%q,`, name+":"+v.number)
				}
			}
		}
		if len(records) == limit {
			break
		}
	}
	fmt.Fprintf(w, `{"servers":[%s],"metadata":{%s"count":%d}}`, strings.Join(records, ","), cursor, len(records))
}
