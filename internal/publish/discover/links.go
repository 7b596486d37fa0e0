package discover

import (
	"io"
	"slices"

	"github.com/tidwall/gjson"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/web"
)

const (
	homePage   = "/"
	apiCatalog = "/.well-known/api-catalog" // RFC 9727
	// serviceDesc is the relation of a link to an API's description (RFC 8631).
	serviceDesc = "service-desc"
	// maxLinks is how many links of one page are followed.
	maxLinks = 16
)

// linkPages holds the paths whose links to documents are followed.
var linkPages = []string{apiCatalog, homePage}

// linksOf returns the paths on this site that a response has service-desc links to: in its
// Link header, in its HTML head, or in a body that is a linkset.
func (sc *scan) linksOf(resp response) (paths []string) {
	refs := slices.Concat(web.Links(resp.header["Link"], serviceDesc), resp.links)
	const maxDepth = 100
	if linkset, err := jsondoc.Parse(jsondoc.ToUTF8(resp.body), maxDepth); err == nil {
		linkset.Get("linkset.#." + serviceDesc + ".#.href|@flatten").ForEach(func(_, href gjson.Result) bool {
			refs = append(refs, href.Str)
			return true
		})
	}
	for _, ref := range refs {
		const maxLength = 500
		if path, ok := sc.Client.pathOnSite(resp.final, ref); ok && ref != "" && len(path) <= maxLength && len(paths) < maxLinks {
			paths = appendNew(paths, path)
		}
	}
	return paths
}

// linksInHead returns the targets of a page's service-desc links.
func linksInHead(page io.Reader) (targets []string) {
	for tokens := html.NewTokenizer(page); tokens.Next() != html.ErrorToken && len(targets) < maxLinks; {
		token := tokens.Token()
		if token.DataAtom == atom.Body {
			break
		}
		attributes := map[string]string{}
		for _, a := range token.Attr {
			attributes[a.Key] = a.Val
		}
		if token.DataAtom == atom.Link && web.HasRel(attributes["rel"], serviceDesc) {
			targets = append(targets, attributes["href"])
		}
	}
	return targets
}
