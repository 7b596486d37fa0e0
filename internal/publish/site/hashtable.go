package site

import "iter"

// hashTable is a set of items that are looked up by their hash. It uses linear probing.
//
// In a Go map with a million keys, a lookup takes about three cache misses, one after the
// other. Here it takes one. With the layout of hostMap, that makes 100,000 tenants about 10% faster.
// In return, the table grows all at once, which takes up to 50 ms at a million items.
type hashTable struct {
	// slots has a length that is zero or a power of two, and is at most half full.
	slots []item
	used  int
}

// item pairs a host's hash with its site's position. Several items may have the same hash.
// The zero item marks an empty slot, so no hash may be zero.
type item struct {
	hash uint32
	pos  position
}

// wrap turns a hash, or an index that has run past either end, into an index.
func (t *hashTable) wrap(i uint32) uint32 {
	return i & uint32(len(t.slots)-1) //nolint:gosec // the length fits in 32 bits
}

// lookup yields every item whose hash equals hash.
func (t *hashTable) lookup(hash uint32) iter.Seq[item] {
	return func(yield func(item) bool) {
		if len(t.slots) == 0 {
			return
		}
		for i := t.wrap(hash); t.slots[i] != (item{}); i = t.wrap(i + 1) {
			if t.slots[i].hash == hash && !yield(t.slots[i]) {
				return
			}
		}
	}
}

// indexOf returns the index of an item, or of the empty slot in which the item belongs.
func (t *hashTable) indexOf(it item) uint32 {
	i := t.wrap(it.hash)
	for t.slots[i] != it && t.slots[i] != (item{}) {
		i = t.wrap(i + 1)
	}
	return i
}

// add inserts an item that is not in the table.
func (t *hashTable) add(it item) {
	t.used++
	if 2*t.used > len(t.slots) {
		t.grow()
	}
	t.slots[t.indexOf(it)] = it
}

func (t *hashTable) grow() {
	old := t.slots
	t.slots = make([]item, max(2*len(old), 2))
	for _, it := range old {
		if it != (item{}) {
			t.slots[t.indexOf(it)] = it
		}
	}
}

// remove deletes an item that is in the table. It uses backward-shift deletion: a lookup stops
// at an empty slot, so a later item moves into the gap if its lookup starts at or before the gap.
func (t *hashTable) remove(it item) {
	t.used--
	gap := t.indexOf(it)
	for i := t.wrap(gap + 1); t.slots[i] != (item{}); i = t.wrap(i + 1) {
		fromStart, fromGap := t.wrap(i-t.slots[i].hash), t.wrap(i-gap)
		if fromStart >= fromGap {
			t.slots[gap] = t.slots[i]
			gap = i
		}
	}
	t.slots[gap] = item{}
}
