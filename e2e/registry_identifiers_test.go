package e2e

import "testing"

func TestAnIdentifierWithMoreColonsIsIndexed(t *testing.T) {
	const id = "urn:air:shop.localhost:team:repo:deploy"
	c := startRegistry(t, registryOver(t, documentOf(`{"identifier": "`+id+`", "displayName": "Shipper", "type": "application/json",
		"url": "https://shop.localhost/doc", "representativeQueries": ["ship a new release", "roll a release back"]}`)))
	for _, path := range []string{"/agents/" + id, "/agents?filter=publisherId%3D%27shop.localhost%27"} {
		found := c.Get(path)
		expect(t, found, 200)
		contains(t, found.Body, `"identifier":"`+id+`"`)
	}
	page := c.Get("/?q=release&publisher=shop.localhost")
	equal(t, "results", shown(page), []string{"Shipper"})
	contains(t, follow(t, c, page, "Shipper").Body, "How to connect", id)
}
