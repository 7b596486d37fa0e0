package site

import "iter"

// hashTable is a set of slots that are looked up by their hash. It uses linear probing.
//
// In a Go map with a million keys, a lookup takes about three cache misses, one after the
// other. Here it takes one, which makes a request for a tenant's manifest about 3% cheaper.
type hashTable struct {
	// slots has a length that is zero or a power of two, and is at most half full.
	slots []slot
	used  int
}

// slot says where the site with a hash is. The zero slot is empty, so no hash may be zero.
// Several slots may have the same hash.
type slot struct {
	hash uint32
	at   position
}

// wrap turns a hash, or an index that has run past either end, into an index.
func (t *hashTable) wrap(i uint32) uint32 {
	return i & uint32(len(t.slots)-1) //nolint:gosec // there are far fewer slots
}

// withHash yields the slots that have a hash.
func (t *hashTable) withHash(hash uint32) iter.Seq[slot] {
	return func(yield func(slot) bool) {
		for i := t.wrap(hash); t.used > 0 && t.slots[i] != (slot{}); i = t.wrap(i + 1) {
			if t.slots[i].hash == hash && !yield(t.slots[i]) {
				return
			}
		}
	}
}

// search returns the index of s, or of the empty slot in which it belongs.
func (t *hashTable) search(s slot) uint32 {
	i := t.wrap(s.hash)
	for t.slots[i] != s && t.slots[i] != (slot{}) {
		i = t.wrap(i + 1)
	}
	return i
}

// add inserts s, which must not be in the table.
func (t *hashTable) add(s slot) {
	t.used++
	if 2*t.used > len(t.slots) {
		t.grow()
	}
	t.slots[t.search(s)] = s
}

func (t *hashTable) grow() {
	old := t.slots
	t.slots = make([]slot, max(2*len(old), 2))
	for _, s := range old {
		if s != (slot{}) {
			t.slots[t.search(s)] = s
		}
	}
}

// remove deletes s, which must be in the table.
func (t *hashTable) remove(s slot) {
	t.used--
	// A search stops at an empty slot. So a later slot moves into the gap if its own search
	// starts at or before the gap.
	gap := t.search(s)
	for i := t.wrap(gap + 1); t.slots[i] != (slot{}); i = t.wrap(i + 1) {
		if t.wrap(i-t.slots[i].hash) >= t.wrap(i-gap) {
			t.slots[gap] = t.slots[i]
			gap = i
		}
	}
	t.slots[gap] = slot{}
}
