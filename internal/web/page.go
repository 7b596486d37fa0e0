package web

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/caddyard/caddy-ard/manifest"
)

// MaxPageBytes is how much of a home page is read.
const MaxPageBytes = 2 << 20

// Page holds the parts of an HTML page that are relevant to ARD.
type Page struct {
	// Base is the URL that the links are relative to.
	Base *url.URL
	// Links holds the href of each <link rel="ard"> in the head.
	Links []string
	// BodyLinks holds the others. A visitor may have written those, in a comment for example.
	BodyLinks []string
	// LinkedData holds the JSON-LD scripts that mention an ARD identifier.
	LinkedData []string
}

// ReadPage parses an HTML page. at is the URL that it was served from.
func ReadPage(body []byte, at *url.URL) Page {
	page := Page{Base: at}
	root, err := html.Parse(bytes.NewReader(body))
	if err != nil {
		return page
	}
	for n := range root.Descendants() {
		attribute := func(name string) string {
			if i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
				return strings.TrimSpace(n.Attr[i].Val)
			}
			return ""
		}
		switch {
		case n.DataAtom == atom.Base && page.Base == at && attribute("href") != "":
			if u, err := at.Parse(attribute("href")); err == nil {
				page.Base = u
			}
		case n.DataAtom == atom.Link && HasRel(attribute("rel"), manifest.Rel):
			if n.Parent.DataAtom == atom.Head {
				page.Links = append(page.Links, attribute("href"))
			} else {
				page.BodyLinks = append(page.BodyLinks, attribute("href"))
			}
		case n.DataAtom == atom.Script && MediaType([]string{attribute("type")}) == "application/ld+json" && n.FirstChild != nil && strings.Contains(n.FirstChild.Data, `"urn:air:`):
			page.LinkedData = append(page.LinkedData, n.FirstChild.Data)
		}
	}
	return page
}
