package storageutil

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/caddyard/caddy-ard/internal/routes"
)

const (
	// partSize leaves room for a module's own encoding. Consul holds about 390 KB.
	partSize = 256 << 10
	// headPrefix begins every head. Its version makes the releases that know no parts take it
	// for a newer record, which they leave alone. The next number is the version of the parts.
	headPrefix = `{"version":2,"ard_parts":`
	// maxStore limits the time from choosing an ID to storing its head. Parts that are older than
	// abandonedAfter therefore belong to no Store that is under way, even if clocks differ.
	maxStore       = 5 * time.Minute
	abandonedAfter = time.Hour
)

// ErrDamaged means that a value was stored in parts, and that some of them are gone.
var ErrDamaged = errors.New("the stored value is damaged")

// inParts splits a value that its module refuses. The parts go to <key>.parts/<ID>-<number>,
// with a new ID each time, and only then is the key set to a head that names them. So a reader
// gets either the old value or the new one, and writers need no lock.
type inParts struct{ checked }

type head struct {
	Version int `json:"ard_parts"`
	// ID is a Unix time, a hyphen and a random text.
	ID    string `json:"id"`
	Count int    `json:"count"`
	Size  int    `json:"size"`
}

func partsFolder(key string) string { return key + ".parts" }

func (h head) part(i int) string { return h.ID + "-" + strconv.Itoa(i) }

// loadHead returns the zero head for a value that is stored whole.
func (s inParts) loadHead(ctx context.Context, key string) (h head, whole []byte, err error) {
	value, err := s.checked.Load(ctx, key)
	switch {
	case err != nil, !bytes.HasPrefix(value, []byte(headPrefix)):
		return head{}, value, err
	case json.Unmarshal(value, &h) == nil && h.Version == 1:
		return h, nil, nil
	case h.Version > 1:
		return head{}, nil, fmt.Errorf("a newer release has stored %s", key)
	}
	return head{}, nil, fmt.Errorf("%s: %w", key, ErrDamaged)
}

func (s inParts) Load(ctx context.Context, key string) ([]byte, error) {
	var failed head
	var failure error
	for {
		h, value, err := s.loadHead(ctx, key)
		switch h {
		case head{}:
			return value, err
		case failed:
			return nil, failure
		}
		if value, failure = s.loadParts(ctx, key, h); failure == nil {
			return value, nil
		}
		failed = h // The parts may be gone because the value has just been replaced.
	}
}

// loadParts never returns fs.ErrNotExist, which would mean that the value has been deleted.
func (s inParts) loadParts(ctx context.Context, key string, h head) (value []byte, _ error) {
	for i := range h.Count {
		name := partsFolder(key) + "/" + h.part(i)
		part, err := Load(ctx, s.checked, name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("%w: %s is missing", ErrDamaged, name)
		case err != nil:
			return nil, err
		}
		value = append(value, part...)
	}
	if len(value) != h.Size {
		return nil, fmt.Errorf("%w: the parts of %s have %d bytes, not %d", ErrDamaged, key, len(value), h.Size)
	}
	return value, nil
}

func (s inParts) Store(ctx context.Context, key string, value []byte) error {
	return s.replace(ctx, key, func() error {
		if bytes.HasPrefix(value, []byte(headPrefix)) { // Stored whole, it would be taken for a head.
			return s.storeParts(ctx, key, value)
		}
		// No module tells its limit, or has an error of its own for it.
		err := s.checked.Store(ctx, key, value)
		if _, isLocal := routes.UnwrapStorage(s).(*certmagic.FileStorage); err == nil || isLocal || len(value) <= partSize {
			return err
		}
		return s.storeParts(ctx, key, value)
	})
}

func (s inParts) storeParts(ctx context.Context, key string, value []byte) error {
	ctx, cancel := context.WithTimeout(ctx, maxStore)
	defer cancel()
	h := head{ID: fmt.Sprintf("%d-%.12s", time.Now().Unix(), strings.ToLower(rand.Text()))}
	var parts []string
	for part := range slices.Chunk(value, partSize) {
		name := h.part(len(parts))
		parts = append(parts, name)
		if err := s.checked.Store(ctx, partsFolder(key)+"/"+name, part); err != nil {
			s.deleteParts(ctx, key, parts)
			return err
		}
	}
	// After an error the parts stay, since the head may have been stored all the same.
	return s.checked.Store(ctx, key, fmt.Appendf(nil, `%s1,"id":%q,"count":%d,"size":%d}`, headPrefix, h.ID, len(parts), len(value)))
}

func (s inParts) Delete(ctx context.Context, key string) error {
	return s.replace(ctx, key, func() error { return s.checked.Delete(ctx, key) })
}

// replace calls change, and then deletes the parts of the value before, and any that have been
// abandoned. Other parts may be those of another writer. What an error leaves behind goes with a later change.
func (s inParts) replace(ctx context.Context, key string, change func() error) error {
	parts, _ := filesIn(ctx, s, partsFolder(key))
	if len(parts) > 0 {
		before, _, _ := s.loadHead(ctx, key)
		parts = slices.DeleteFunc(parts, func(part string) bool {
			seconds, _, _ := strings.Cut(part, "-")
			at, _ := strconv.ParseInt(seconds, 10, 64)
			return !strings.HasPrefix(part, before.ID+"-") && time.Since(time.Unix(at, 0)) < abandonedAfter
		})
	}
	err := change()
	if err == nil {
		s.deleteParts(ctx, key, parts)
	}
	return err
}

func (s inParts) deleteParts(ctx context.Context, key string, parts []string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	for _, part := range parts {
		_ = s.checked.Delete(ctx, partsFolder(key)+"/"+part)
	}
}
