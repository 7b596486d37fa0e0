package discover

import (
	"encoding/json"
	"slices"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/source"
)

// Document is what was derived from the document at one path.
type Document struct {
	Path string `json:"path"`
	// Listed means that discover publishes it. Second means that it does not,
	// because an earlier path has a document of the same kind.
	Listed   bool             `json:"listed,omitempty"`
	Second   bool             `json:"second,omitempty"`
	Document *derive.Document `json:"document"`
}

// Documents holds an app's documents, in order of precedence. Its JSON is part of
// the stored format of copies, so it must stay readable.
type Documents []Document

// Encode returns the bytes of an app's copy.
func (ds Documents) Encode() []byte {
	encoded, _ := json.Marshal(ds) // which has only strings and valid JSON to write
	return encoded
}

// DecodeDocuments reverses Encode. No bytes are no documents.
func DecodeDocuments(encoded []byte) (ds Documents, err error) {
	if len(encoded) > 0 {
		err = json.Unmarshal(encoded, &ds)
	}
	return slices.DeleteFunc(ds, func(d Document) bool { return d.Document == nil }), err
}

// At returns the document at a path, or nil.
func (ds Documents) At(path string) *derive.Document {
	if i := slices.IndexFunc(ds, func(d Document) bool { return d.Path == path }); i >= 0 {
		return ds[i].Document
	}
	return nil
}

// encodeReads returns a Scanner's version. It is compressed, since every host has one.
func encodeReads(reads []Read) string {
	encoded, _ := json.Marshal(reads) // which has only strings and numbers to write
	return string(source.Compress(encoded).Gzip())
}

func decodeReads(version string) (reads []Read) {
	if data, err := source.FromGzip([]byte(version), derive.MaxBytes); err == nil {
		_ = json.Unmarshal(data.Bytes(), &reads) // encodeReads wrote it
	}
	return reads
}

// Reports returns the outcome for each path that has been asked for, from a
// Scanner's version.
func Reports(version string) []Report {
	var reports []Report
	for _, read := range decodeReads(version) {
		if read.Outcome != "" {
			reports = append(reports, read.Report)
		}
	}
	return reports
}

// restore returns what the last scan knew of each path.
func restore(req source.Request) map[string]Read {
	reads := map[string]Read{}
	for _, read := range decodeReads(req.Version) {
		reads[read.Path] = read
	}
	docs, _ := DecodeDocuments(req.Previous.Bytes()) // a copy that does not decode is no copy
	for _, d := range docs {
		read, known := reads[d.Path]
		read.Path, read.Kind, read.Document, read.Due = d.Path, d.Document.Kind, d.Document, read.Due || !known
		reads[d.Path] = read
	}
	return reads
}
