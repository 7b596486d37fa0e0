//go:build outside

package opensearch

import (
	"net/http"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/canned"
)

func TestASearchFindsAnOperationOfADocument(t *testing.T) {
	f := newFixture(t)
	const document = `{"openapi":"3.1.0","info":{"title":"Harbour","version":"1"},"servers":[{"url":"https://ferry.localhost/api"}],"paths":{
		"/tickets":{"delete":{"operationId":"refundTicket","summary":"Pays back a fare"}},
		"/tides":{"get":{"operationId":"listTides","summary":"Says when the water is high"}}}}`
	const entry = `{"identifier":"urn:air:agent.localhost:harbour","displayName":"Harbour","type":"application/openapi+json","data":` + document + `}`
	site := testbed.App(f, canned.Reply(http.StatusOK, `{"entries":[`+entry+`]}`, "Content-Type: application/json"))
	c := testbed.Spawn(t, f.config(f.index(f.node.String()), crawl("http://"+site)))

	var found testbed.Response
	testbed.Eventually(t, "the operation is found", func() bool {
		found = c.Do(http.MethodPost, "/search", `{"query":{"text":"refund a fare"}}`)
		return found.JSON("results.0.caddyard:tools.#.name") == `["refundTicket"]`
	})
	f.equal("the method", found.JSON("results.0.caddyard:tools.0.method"), http.MethodDelete)
	f.equal("the endpoint", found.JSON("results.0.caddyard:endpoint"), "https://ferry.localhost/api")
	f.equal("the entry's tools", c.Get("/agents/urn:air:agent.localhost:harbour/tools").JSON("tools.#"), "2")
}
