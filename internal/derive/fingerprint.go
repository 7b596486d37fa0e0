package derive

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
)

// fingerprint is a hash of a set of items. The order in which they are added does not
// matter.
type fingerprint struct {
	hash hash.Hash
	buf  []byte
	sum  uint64
}

// add adds one item. The order of its parts does matter.
func (f *fingerprint) add(parts ...string) {
	if f.hash == nil {
		f.hash = sha256.New()
	}
	f.hash.Reset()
	for _, part := range parts {
		f.buf = append(append(f.buf[:0], strings.TrimSpace(part)...), 0)
		f.hash.Write(f.buf)
	}
	f.buf = f.hash.Sum(f.buf[:0])
	f.sum += binary.BigEndian.Uint64(f.buf)
}

func (f *fingerprint) String() string { return fmt.Sprintf("%016x", f.sum) }

// textFingerprint returns the fingerprint of a document that has only one format, such as
// a SKILL.md.
func textFingerprint(text []byte) string {
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}

// jsonFingerprint returns the fingerprint of the top levels of a JSON value. It stops
// there because each level takes another pass over the text.
func jsonFingerprint(root gjson.Result) string {
	const levels = 8
	return valueFingerprint(root, levels)
}

func valueFingerprint(value gjson.Result, levels int) string {
	if value.Type != gjson.JSON {
		return normalizeScalar(value)
	}
	var f fingerprint
	if levels > 0 {
		value.ForEach(func(key, item gjson.Result) bool {
			f.add(key.String(), valueFingerprint(item, levels-1))
			return true
		})
	}
	return f.String()
}

// openAPIFingerprint hashes the parts that distinguish one API from another. It leaves out
// examples and defaults, which JSON and YAML generators write differently.
func openAPIFingerprint(doc object, operations []operation) string {
	var f fingerprint
	info := membersOf(doc["info"])
	f.add(normalizeScalar(info["title"]), normalizeScalar(info["version"]), info["summary"].Str, info["description"].Str, doc["host"].Str, doc["basePath"].Str)
	for _, server := range urls(doc["servers"]) {
		f.add("server", server)
	}
	for _, named := range []gjson.Result{doc["paths"], doc["webhooks"], doc["definitions"], doc["components"].Get("schemas")} {
		for name := range jsondoc.Members(named) {
			f.add("name", name)
		}
	}
	// In a larger API only the first operations are read, so the result would depend on
	// their order.
	if len(operations) < maxItems {
		for _, op := range operations {
			f.add(op.method, op.path, op.id, op.summary, op.description)
		}
	}
	return f.String()
}

// normalizeScalar returns the same text for a value whether it came from JSON or from
// YAML.
func normalizeScalar(value gjson.Result) string {
	text := value.String()
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		return strconv.FormatFloat(number, 'g', -1, 64)
	}
	return text
}
