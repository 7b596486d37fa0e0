package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// inlineTypeMismatch returns the actual type of an entry's inline data, if that is a known
// type other than the declared one. Unrecognised data is accepted, because inline
// documents are often abridged.
func inlineTypeMismatch(e manifest.Entry) string {
	mediaType := web.MediaType([]string{e.Type})
	if e.Data == nil || !slices.Contains(knownTypes, mediaType) || !strings.HasSuffix(mediaType, "+json") {
		return ""
	}
	// An error means that the data is not recognised.
	actual, _ := detectOtherType(mediaType, e.Data)
	return actual
}

// knownTypes holds the media types that package derive can recognise.
var knownTypes = []string{manifest.TypeMCP, manifest.TypeA2A, manifest.TypeOpenAPI, manifest.TypeOpenAPIYAML, manifest.TypeSkill, manifest.TypeCatalog}

// detectOtherType returns the type that package derive detects in body, or "" if that is
// mediaType.
func detectOtherType(mediaType string, body []byte) (string, error) {
	switch doc, err := derive.Read(body, derive.Location{Path: manifest.Path}); {
	case err != nil:
		return "", err
	case doc.Self == nil:
		return "an index of skills", nil
	// An OpenAPI file in JSON may be declared as YAML, because JSON is valid YAML.
	case doc.Self.Type != mediaType && (mediaType != manifest.TypeOpenAPIYAML || doc.Kind != derive.OpenAPI):
		return doc.Self.Type, nil
	}
	return "", nil
}

// typeMismatch describes what body is, to complete the sentence "it is ...". It returns ""
// if body is of mediaType.
func typeMismatch(mediaType string, body []byte) string {
	if slices.Contains(knownTypes, mediaType) {
		actual, err := detectOtherType(mediaType, body)
		switch {
		case errors.Is(err, derive.ErrUnknown):
			return err.Error()
		case err != nil:
			return fmt.Sprintf("broken (%.200v)", err)
		}
		return actual
	}
	switch {
	case strings.HasSuffix(mediaType, "+zip") && !bytes.HasPrefix(body, []byte("PK")):
		return "not a zip archive"
	case strings.HasSuffix(mediaType, "+gzip") && !bytes.HasPrefix(body, []byte("\x1f\x8b")):
		return "not a gzip archive"
	case (strings.HasSuffix(mediaType, "+json") || mediaType == "application/json") && !json.Valid(jsondoc.ToUTF8(body)):
		return "not JSON"
	}
	return ""
}
