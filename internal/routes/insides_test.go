package routes

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	_ "github.com/caddyserver/caddy/v2/modules/caddyhttp/templates"
	"github.com/caddyserver/caddy/v2/modules/filestorage"
	"github.com/caddyserver/certmagic"
	"github.com/spf13/cobra"
)

// provision returns a configuration with one server that has the given routes. Nothing listens.
func provision(t *testing.T, storage, routes string) (caddy.Context, *caddyhttp.Server) {
	t.Helper()
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	ctx, err := ProvisionOffline([]byte(`{"storage": {"module": "file_system", "root": ` + storage + `},
		"apps": {"http": {"servers": {"test": {"listen": ["127.0.0.1:8080"], "automatic_https": {"disable": true}, "routes": ` + routes + `}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	return ctx, Listeners(ctx)[0].Server
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func TestCaddyMarksTheRequestOfHTTPInclude(t *testing.T) {
	_, server := provision(t, quoted(t.TempDir()), `[{"handle": [{"handler": "subroute", "routes": [{"handle": [{"handler": "templates"}]}, {}]}]}]`)
	site := lastHandler{caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		body := `page with {{httpInclude "/part"}}`
		if IsTemplateInclude(r) {
			body = "part"
		}
		w.Header().Set("Content-Type", "text/html")
		_, err := w.Write([]byte(body))
		return err
	})}
	// The server has compiled its list of routes, but a subroute compiles its own for each request.
	server.Routes[0].Handlers[0].(*caddyhttp.Subroute).Routes[1] = routesOf(site)[0]
	w := httptest.NewRecorder()
	server.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	if w.Body.String() != "page with part" {
		t.Errorf("the answer is %d %q", w.Code, w.Body)
	}
}

func TestOnlyCaddysPassiveWrappersAreRemoved(t *testing.T) {
	client := httptest.NewRecorder()
	deferred := headers.Handler{Response: &headers.RespHeaderOps{HeaderOps: new(headers.HeaderOps), Deferred: true}}
	var ofHeader http.ResponseWriter
	err := deferred.ServeHTTP(client, requestFor("a.test", "/"), caddyhttp.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
		ofHeader = w
		return nil
	}))
	if err != nil || ofHeader == client {
		t.Fatalf("the header handler has not wrapped the response (%v)", err)
	}
	if got := UnwrapPassive(caddyhttp.NewResponseRecorder(ofHeader, nil, nil)); got != client {
		t.Errorf("%T is left of the wrappers of metrics and header", got)
	}
	for _, w := range []http.ResponseWriter{
		caddyhttp.NewResponseRecorder(client, new(bytes.Buffer), nil),
		&caddyhttp.ResponseWriterWrapper{ResponseWriter: client},
	} {
		if UnwrapPassive(w) != w {
			t.Errorf("%T is removed", w)
		}
	}
}

func TestTheScopeOfAnExpressionAsCaddyCompilesIt(t *testing.T) {
	for expression, want := range map[string]Scope{
		`{http.request.host} == "a.test"`:             anyHost,
		`host("a.test")`:                              anyHost,
		`{http.request.uri.path} == "/"`:              AnyRequest,
		`path("/a") || method("GET")`:                 AnyRequest,
		`{http.request.header.Key} == "k"`:            AnyClient,
		`path("/a") && remote_ip("10.0.0.0/8")`:       AnyClient,
		`client_ip ("10.0.0.0/8")`:                    AnyClient,
		`header({"Key": "k"})`:                        AnyClient,
		`header_regexp("Key", "k")`:                   AnyClient,
		`query({"key": "k"})`:                         AnyClient,
		`vars({"key": "k"})`:                          AnyClient,
		`{http.request.uri.path}.startsWith("/open")`: AnyRequest,
	} {
		_, server := provision(t, quoted(t.TempDir()), `[{"match": [{"expression": `+quoted(expression)+`}]}]`)
		if got := scopeOf(server.Routes[0].MatcherSets[0][0]); got != want {
			t.Errorf("%s has the scope %d, want %d", expression, got, want)
		}
	}
}

// The name of the file that holds a storage's marker depends on the exact text.
func TestAStorageKeepsItsIdentity(t *testing.T) {
	root := t.TempDir()
	live, err := filestorage.FileStorage{Root: root}.CertMagicStorage()
	if err != nil {
		t.Fatal(err)
	}
	offline, _ := provision(t, quoted(root), `[]`)
	for _, storage := range []certmagic.Storage{live, offline.Storage()} {
		if got, want := StorageIdentity(storage), "*certmagic.FileStorage FileStorage:"+root; got != want {
			t.Errorf("the identity of %T is %q, want %q", storage, got, want)
		}
	}

	type unnamed struct {
		certmagic.Storage `json:"-"`
		Bucket            string `json:"bucket"`
	}
	if got, want := StorageIdentity(unnamed{Bucket: "a"}), `routes.unnamed {"bucket":"a"}`; got != want {
		t.Errorf("the identity is %q, want %q", got, want)
	}
}

// A new command that takes a configuration has to be judged, and added here.
func TestWhichOfCaddysCommandsOnlyCheck(t *testing.T) {
	want := map[string]bool{
		"validate": true, "adapt": true,
		"run": false, "start": false, "reload": false, "stop": false, "fmt": false, "trust": false, "untrust": false,
	}
	defer func(args []string) { os.Args = args }(os.Args)
	got := map[string]bool{}
	for name, command := range caddycmd.Commands() {
		cmd := new(cobra.Command)
		if command.CobraFunc != nil {
			command.CobraFunc(cmd)
		}
		if cmd.Flags().Lookup("config") != nil {
			os.Args = []string{"caddy", name}
			got[name] = IsOnlyChecking()
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
