package record

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/storageutil"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Inspection is what has been learnt from one entry's document and server. Those of a source are
// stored together, at inspections/<kind>/<name>.json.
type Inspection struct {
	Identifier string `json:"identifier"`
	// Source is the URL of the record that it was made for.
	Source string `json:"source"`
	// Input is a hash of the members of the entry that say what to read.
	Input string `json:"input"`
	// Final is the document's URL after redirects, and Condition the header for a conditional request.
	Final     string `json:"final,omitempty"`
	Condition string `json:"condition,omitempty"`
	Endpoint  string `json:"endpoint,omitempty"`
	// Connection is a derive.Connection, if the entry's url has an MCP server card.
	Connection json.RawMessage `json:"connection,omitempty"`
	// IsForeign is set if it needed a request that only "inspect all" allows.
	IsForeign bool `json:"foreign,omitempty"`

	State     index.State `json:"state"`
	CheckedAt time.Time   `json:"checked_at"`
	Failures  int         `json:"failures,omitempty"`
	NotBefore time.Time   `json:"not_before,omitzero"`

	Tools []index.Tool `json:"tools,omitempty"`
	// IsLive is set if the tools are from the server, and not from the document.
	IsLive bool `json:"live,omitempty"`
	// File names the tools with their schemas, which take Size bytes. It is empty if they are not stored.
	File     string            `json:"file,omitempty"`
	Size     int               `json:"size,omitempty"`
	Findings manifest.Findings `json:"findings,omitempty"`
}

// versioned is the stored form of inspections and of tools.
type versioned[T any] struct {
	Version int `json:"version"`
	Items   []T `json:"items"`
}

func loadItems[T any](ctx context.Context, s Store, name string) ([]T, error) {
	encoded, err := s.Storage.Load(ctx, s.Path(name+".json"))
	if err != nil {
		return nil, err
	}
	// All of it can be read from the servers again, so what this release cannot read counts as missing.
	var stored versioned[T]
	if json.Unmarshal(encoded, &stored) != nil || stored.Version != 1 {
		return nil, fs.ErrNotExist
	}
	return stored.Items, nil
}

// LoadInspections returns those of a source, which may be none.
func (s Store) LoadInspections(ctx context.Context, key Key) ([]Inspection, error) {
	all, err := loadItems[Inspection](ctx, s, "inspections/"+key.String())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return all, err
}

// SaveInspections replaces those of a source, and deletes the tools that they no longer name.
func (s Store) SaveInspections(ctx context.Context, key Key, all []Inspection) error {
	path := s.Path("inspections/" + key.String() + ".json")
	encoded, err := json.Marshal(versioned[Inspection]{1, all})
	if err == nil && len(all) > 0 {
		err = s.Storage.Store(ctx, path, encoded)
	} else if err == nil {
		err = s.Storage.Delete(ctx, path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// What cannot be listed or deleted now is tried again with the next save.
	files, _ := storageutil.Names(ctx, s.Storage, s.Path("tools/"+key.String()))
	isNamed := map[string]bool{}
	for _, inspection := range all {
		isNamed[inspection.File] = true
	}
	for _, file := range files {
		if !isNamed[file] {
			_ = s.Storage.Delete(ctx, s.toolsPath(key, file))
		}
	}
	return nil
}

// EncodeTools returns an entry's tools in their stored form, and the name of the file for them.
func EncodeTools(tools []derive.Tool) (file string, encoded []byte, err error) {
	encoded, err = json.Marshal(versioned[derive.Tool]{1, tools})
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded)), encoded, err
}

// SaveTools stores the result of EncodeTools, at tools/<kind>/<name>/<file>.json.
func (s Store) SaveTools(ctx context.Context, key Key, file string, encoded []byte) error {
	return s.Storage.Store(ctx, s.toolsPath(key, file), encoded)
}

// HasTools reports whether a file of tools is stored. It is false if the storage is down.
func (s Store) HasTools(ctx context.Context, key Key, file string) bool {
	return s.Storage.Exists(ctx, s.toolsPath(key, file))
}

func (s Store) toolsPath(key Key, file string) string {
	return s.Path("tools/" + key.String() + "/" + file + ".json")
}

// LoadTools returns an entry's tools with their schemas.
func (s Store) LoadTools(ctx context.Context, key Key, file string) ([]derive.Tool, error) {
	return loadItems[derive.Tool](ctx, s, "tools/"+key.String()+"/"+file)
}
