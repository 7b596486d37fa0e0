package derive

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// fingerprint is a hash of facts, in which their order does not count.
type fingerprint struct {
	hash hash.Hash
	buf  []byte
	sum  uint64
}

// add takes in one fact, in which the order of the parts does count.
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

// textFingerprint is that of a document which has only one form.
func textFingerprint(text []byte) string {
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}

// jsonFingerprint covers a value's upper levels. Each level is one more pass over the text.
func jsonFingerprint(root gjson.Result) string {
	const levels = 8
	return valueFingerprint(root, levels)
}

func valueFingerprint(value gjson.Result, levels int) string {
	if value.Type != gjson.JSON {
		return scalar(value)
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

// openAPIFingerprint covers what tells one API from another. It leaves out
// examples and defaults, which writers of JSON and of YAML spell differently.
func openAPIFingerprint(doc object, operations []operation) string {
	var f fingerprint
	info := index(doc["info"])
	f.add(scalar(info["title"]), scalar(info["version"]), info["summary"].Str, info["description"].Str, doc["host"].Str, doc["basePath"].Str)
	for _, server := range urls(doc["servers"]) {
		f.add("server", server)
	}
	for _, named := range []gjson.Result{doc["paths"], doc["webhooks"], doc["definitions"], doc["components"].Get("schemas")} {
		for name := range members(named) {
			f.add("name", name)
		}
	}
	// Which operations of a larger API are read depends on their order.
	if len(operations) < maxItems {
		for _, op := range operations {
			f.add(op.method, op.path, op.id, op.summary, op.description)
		}
	}
	return f.String()
}

// scalar spells a value the same way whether it came from JSON or from YAML.
func scalar(value gjson.Result) string {
	text := value.String()
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		return strconv.FormatFloat(number, 'g', -1, 64)
	}
	return text
}
