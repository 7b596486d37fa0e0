package catalog

import (
	"io/fs"
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/record"
)

func TestASharedIndexCanTellAMissingStorageFromAMissingRecord(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.example")
		f.start()
		f.submit("shop.example")
		shared, key := storedEntries{f.run}, f.stored(record.Submitted)[0]
		first, err := shared.Owner(f.Context())
		f.must(err)

		f.storage.fail(func(string, string) error { return fs.ErrNotExist })
		if owner, err := shared.Owner(f.Context()); err == nil {
			f.Errorf("without the storage, the owner is %q", owner)
		}
		if entries, err := shared.Entries(f.Context(), key.String()); err == nil {
			f.Errorf("without the storage, the source has %d entries and no error", len(entries))
		}

		f.storage.fail(nil)
		if owner, err := shared.Owner(f.Context()); owner != first || err != nil {
			f.Errorf("with the storage back, the owner is %q (%v), want %q", owner, err, first)
		}
		if entries, err := shared.Entries(f.Context(), key.String()); len(entries) != 1 || err != nil {
			f.Errorf("with the storage back, the source has %d entries (%v), want 1", len(entries), err)
		}

		f.must(f.Store.Delete(f.Context(), key))
		if entries, err := shared.Entries(f.Context(), key.String()); len(entries) != 0 || err != nil {
			f.Errorf("without its record, the source has %d entries (%v), want none", len(entries), err)
		}
	})
}
