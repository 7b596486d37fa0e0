package site

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// The hashes are few, so that they collide. Half of them lead to the end of the table,
// where a lookup goes on at the start.
func TestHashTableAgreesWithAList(t *testing.T) {
	hashes := []uint32{1, 2, 3, 5, 64, 65, math.MaxUint32, math.MaxUint32 - 1, math.MaxUint32 - 3, 63, 62, 127}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var table hashTable
		var list []item
		for range 300 {
			s := item{hashes[random.IntN(len(hashes))], position(random.Uint64N(1 + seed%8))}
			if i := slices.Index(list, s); i >= 0 {
				table.remove(s)
				list = slices.Delete(list, i, i+1)
			} else {
				table.add(s)
				list = append(list, s)
			}
			var found []item
			for _, hash := range hashes {
				found = slices.AppendSeq(found, table.lookup(hash))
			}
			if len(found) != len(list) || slices.ContainsFunc(list, func(s item) bool { return !slices.Contains(found, s) }) {
				t.Fatalf("seed %d: after %v, the table finds %v, want %v", seed, s, found, list)
			}
		}
	}
}
