package opensearch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/web"
)

const (
	// maxBulkBytes is the size at which a bulk request is sent.
	maxBulkBytes = 2 << 20
	// maxGets is the number of documents that one request reads.
	maxGets = 500
)

// revision identifies one write to a document. The zero value stands for a document that does not exist.
type revision struct{ seqNo, primaryTerm int64 }

func (r revision) exists() bool { return r.primaryTerm > 0 }

func revisionOf(item gjson.Result) revision {
	return revision{item.Get("_seq_no").Int(), item.Get("_primary_term").Int()}
}

// fetched is a document that get has read. Both fields are zero if it does not exist.
type fetched[T any] struct {
	revision
	stored T
}

// get reads documents from their primary shards, so it sees every write that has been acknowledged.
// fields is a comma-separated list of the fields to read.
func get[T any](ctx context.Context, c *client, target, fields string, ids []string) (map[string]fetched[T], error) {
	found := make(map[string]fetched[T], len(ids))
	for chunk := range slices.Chunk(ids, maxGets) {
		reply, err := c.call(ctx, http.MethodPost, "/"+target+"/_mget?preference=_primary&_source_includes="+fields, object{"ids": chunk})
		if err != nil {
			return nil, err
		}
		documents := reply.Get("docs").Array()
		if len(documents) != len(chunk) {
			return nil, errMalformed
		}
		for i, document := range documents {
			if failure := document.Get("error"); failure.Exists() {
				return nil, fmt.Errorf("reading a document: %w", newStatusError(http.StatusServiceUnavailable, failure))
			}
			f := fetched[T]{revision: revisionOf(document)}
			if stored := document.Get("_source.stored"); stored.Exists() && json.Unmarshal([]byte(stored.Raw), &f.stored) != nil {
				return nil, errMalformed
			}
			found[chunk[i]] = f
		}
	}
	return found, nil
}

// operation is one item of a bulk request.
type operation struct {
	id string
	// document is called when the item is sent, so that few are in memory at once. If it is nil, the item is a deletion.
	document func() object
	// The item has a conflict unless the document is at the expected revision. If version is
	// set, expected is ignored, and the item has a conflict if the document has a higher version.
	expected revision
	version  int64

	// bulk sets these two fields.
	written  revision
	conflict bool
}

func (op *operation) appendTo(body *bytes.Buffer) error {
	action, target := "index", object{"_id": op.id}
	switch {
	case op.version > 0:
		target["version"], target["version_type"] = op.version, "external_gte"
	case op.expected.exists():
		target["if_seq_no"], target["if_primary_term"] = op.expected.seqNo, op.expected.primaryTerm
	default:
		action = "create"
	}
	lines := json.NewEncoder(body)
	lines.SetEscapeHTML(false)
	if op.document == nil {
		return lines.Encode(object{"delete": target})
	}
	return errors.Join(lines.Encode(object{action: target}), lines.Encode(op.document()))
}

// errRejected means that OpenSearch refuses a document, and would do so again.
var errRejected = errors.New("OpenSearch has rejected a document")

// bulk sends operations, and sets the result in each. A conflict is not an error.
// Items that fail because a node is busy or gone are sent again after a pause.
func (c *client) bulk(ctx context.Context, target string, operations []*operation) error {
	const attempts = 7
	var body bytes.Buffer
	for attempt := 1; len(operations) > 0; attempt++ {
		var again []*operation
		var lastFailure error
		for len(operations) > 0 {
			body.Reset()
			n := 0
			for ; n < len(operations) && body.Len() < maxBulkBytes; n++ {
				if err := operations[n].appendTo(&body); err != nil {
					return err
				}
			}
			// Without require_alias, a write to an index that was deleted would create one with no mapping.
			const parameters = "?require_alias=true&timeout=20s&filter_path=items.*.status,items.*._seq_no,items.*._primary_term,items.*.error.type,items.*.error.reason"
			reply, err := c.send(ctx, http.MethodPost, "/"+target+"/_bulk"+parameters, bytes.Clone(body.Bytes()))
			if err != nil {
				return err
			}
			items := reply.Get("items").Array()
			if len(items) != n {
				return errMalformed
			}
			for i, item := range items {
				switch err := operations[i].setResult(item.Get("*")); {
				case err == nil:
				case err.status == http.StatusTooManyRequests || err.status >= http.StatusInternalServerError:
					again, lastFailure = append(again, operations[i]), *err
				case err.status == http.StatusBadRequest && err.kind != "index_closed_exception":
					return fmt.Errorf("%w: %w", errRejected, *err)
				default:
					return fmt.Errorf("writing a document: %w", *err)
				}
			}
			operations = operations[n:]
		}
		operations = again
		if len(again) > 0 && (attempt == attempts || !web.Sleep(ctx, backoff(attempt))) {
			return fmt.Errorf("writing %d documents: %w", len(again), lastFailure)
		}
	}
	return nil
}

// setResult records an item's result, and returns its failure if that is not a conflict.
func (op *operation) setResult(outcome gjson.Result) *statusError {
	switch status := int(outcome.Get("status").Int()); status {
	case http.StatusOK, http.StatusCreated:
		op.written = revisionOf(outcome)
	case http.StatusConflict:
		op.conflict = true
	default:
		return new(newStatusError(status, outcome.Get("error")))
	}
	return nil
}
