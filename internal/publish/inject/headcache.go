package inject

import (
	"slices"
	"sync/atomic"
)

// HeadCache remembers the head of one recent page. A site's home page usually starts
// with the same bytes each time, and comparing them is far quicker than scanning them.
// The zero value is empty. It must only be used with one Edit.Rel.
type HeadCache struct {
	latest atomic.Pointer[scannedHead]
	misses atomic.Uint32
}

// scannedHead is the start of a page, and what the scanner has found in it.
type scannedHead struct {
	// start includes the first bytes of the token that ends the head.
	start []byte
	// end is the offset at which the head ends.
	end  int
	head Head
}

// remember keeps the result of a scan. It skips most calls, so that a site whose head
// differs each time does not pay for a copy on every request.
func (c *HeadCache) remember(start []byte, end int, head Head) {
	const every = 64
	if c.misses.Add(1)%every == 1 {
		c.latest.Store(&scannedHead{slices.Clone(start), end, head})
	}
}
