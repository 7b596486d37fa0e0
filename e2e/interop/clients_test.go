// Package interop tests the module against real agents, clients and validators.
// The validator tests need the tools that ".ci/run outside" installs.
package interop

import (
	"context"
	"iter"
	"net/http"
	"testing"

	"github.com/Agent-Card/ai-catalog-go/catalog"
	"github.com/Agent-Card/ai-catalog-go/provider"
	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/manifest"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestARealAgentIsDiscoveredAndStillAnswers(t *testing.T) {
	mux := http.NewServeMux()
	c := testbed.Site(t, "ard discover\nreverse_proxy %s", testbed.App(t, mux.ServeHTTP))
	mux.Handle(a2asrv.WellKnownAgentCardPath, a2asrv.NewStaticAgentCardHandler(&a2a.AgentCard{
		Name: "Tide tables", Description: "Knows the tides.", Version: "1.4.0",
		SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface(c.URL("/rpc"), a2a.TransportProtocolJSONRPC)},
		Skills:              []a2a.AgentSkill{{ID: "tides", Tags: []string{"sea"}, Examples: []string{"when is high tide", "can I cross the causeway"}}},
	}))
	mux.Handle("/rpc", a2asrv.NewJSONRPCHandler(a2asrv.NewHandler(a2asrv.AgentExecutorFunc(
		func(context.Context, *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
			return func(yield func(a2a.Event, error) bool) {
				yield(a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart("At noon.")), nil)
			}
		}))))

	got := c.Get(manifest.Path)
	want := `[{"identifier":"urn:air:agent.localhost:a2a","displayName":"Tide tables","type":"application/a2a-agent-card+json","url":"` +
		c.URL(a2asrv.WellKnownAgentCardPath) + `","description":"Knows the tides.","representativeQueries":["when is high tide","can I cross the causeway"],` +
		`"capabilities":["tides"],"tags":["sea"],"version":"1.4.0"}]`
	if got.JSON("entries") != want {
		t.Fatalf("got %s", got.Body)
	}

	card, err := agentcard.DefaultResolver.Resolve(t.Context(), c.URL(""))
	testbed.Must(t, err)
	client, err := a2aclient.NewFromCard(t.Context(), card)
	testbed.Must(t, err)
	reply, err := client.SendMessage(t.Context(), &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart("when is high tide"))})
	testbed.Must(t, err)
	if message, ok := reply.(*a2a.Message); !ok || message.Parts[0].Text() != "At noon." {
		t.Errorf("got %+v", reply)
	}
}

func TestAClientOfTheFormerPath(t *testing.T) {
	site := testbed.Example(t, "../..", "example/Caddyfile")["8480"]
	source, err := provider.Web(t.Context(), site.URL(catalog.WellKnownPath), provider.WithHTTPClient(http.DefaultClient))
	testbed.Must(t, err)
	doc, err := source.Load(t.Context())
	testbed.Must(t, err)
	if _, ok := doc.GetByID("urn:air:agent.localhost:catalogue"); !ok {
		t.Errorf("got %+v", doc)
	}
}
